# peerlane_mutant(NAME SCENARIO RULES FILE OLD NEW [SOURCE])
#
# Declares a test, with the label `mutants`, of the verifier against a planted bug: FILE with its
# one occurrence of OLD replaced by NEW. The scenario's first violation must be of one of RULES,
# which are separated by `|`. Only SOURCE is compiled again. It defaults to FILE if that is no
# header, and else to the kernel of the stack's scenarios. Paths are from the root.
function(peerlane_mutant name scenario rules file old new)
  set(source sim/verify/exercise_kernel.cu)
  if(ARGC GREATER 6)
    set(source ${ARGV6})
  elseif(NOT file MATCHES "\\.hpp$")
    set(source ${file})
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  file(READ ${PROJECT_SOURCE_DIR}/${file} text)
  string(FIND "${text}" "${old}" first)
  string(FIND "${text}" "${old}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    # The rest of the project still builds, and the test fails.
    message(WARNING "The mutant ${name} needs exactly one '${old}' in ${file}.")
    add_test(NAME mutant.${name} COMMAND ${CMAKE_COMMAND} -E false)
    set_tests_properties(mutant.${name} PROPERTIES LABELS mutants)
    return()
  endif()
  string(REPLACE "${old}" "${new}" text "${text}")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(WRITE ${folder}/${file}.new "${text}")
  file(COPY_FILE ${folder}/${file}.new ${folder}/${file} ONLY_IF_DIFFERENT)

  set(objects mutant_${name}_sim)
  if(source MATCHES "\\.cu$")
    peerlane_cpu_kernels(mutant_${name} sim ${PROJECT_SOURCE_DIR}/${source} "")
    peerlane_use_checking_build(${objects})
  else()
    file(CONFIGURE OUTPUT ${folder}/mutant.cpp CONTENT "#include \"${source}\"\n")
    add_library(${objects} OBJECT ${folder}/mutant.cpp)
    target_link_libraries(${objects} PRIVATE peerlane_sim)
  endif()
  target_include_directories(${objects} BEFORE PRIVATE ${folder})
  target_compile_options(${objects} PRIVATE -O0 -w)
  set_target_properties(${objects} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)

  # The mutant's object comes first, so its definitions win over those in the libraries.
  add_executable(mutant_${name} $<TARGET_OBJECTS:${objects}> $<TARGET_OBJECTS:peerlane_mutant_main>)
  target_link_libraries(mutant_${name} PRIVATE peerlane_verify)
  target_link_options(mutant_${name} PRIVATE LINKER:--allow-multiple-definition)
  set_target_properties(mutant_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_dependencies(mutants mutant_${name})
  add_test(NAME mutant.${name} COMMAND mutant_${name} ${scenario} ${rules})
  set_tests_properties(mutant.${name} PROPERTIES LABELS mutants TIMEOUT 600)
endfunction()

# peerlane_setting_mutant(NAME SCENARIO RULES KEY=VALUE...)
#
# The same for a bug that is a wrong setting, or a wrong machine. Nothing is compiled.
function(peerlane_setting_mutant name scenario rules)
  add_test(NAME mutant.${name} COMMAND mutant_none ${scenario} ${rules} ${ARGN})
  set_tests_properties(mutant.${name} PROPERTIES LABELS mutants TIMEOUT 600)
endfunction()
