# Writes the mutated copy at `path`, once all its edits are known.
function(peerlane_write_mutated path)
  get_property(text GLOBAL PROPERTY mutated:${path})
  file(WRITE ${path}.new "bool peerlane_planted(const char* name);\n#line 1\n${text}")
  file(COPY_FILE ${path}.new ${path} ONLY_IF_DIFFERENT)
endfunction()

# Declares mutant_NAME, in which `sources` are compiled against the copies in `folder`.
function(peerlane_mutant_program name folder sources)
  set(objects mutant_${name}_sim)
  if(sources MATCHES "\\.cu$")
    peerlane_cpu_kernels(mutant_${name} sim ${PROJECT_SOURCE_DIR}/${sources} "")
    peerlane_use_checking_build(${objects})
  else()
    list(TRANSFORM sources REPLACE "(.+)" "#include \"\\1\"\n")
    list(JOIN sources "" includes)
    file(CONFIGURE OUTPUT ${folder}/mutant.cpp CONTENT "${includes}")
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
endfunction()

# peerlane_mutant(NAME SCENARIO RULES FILE OLD NEW [SOURCE...])
#
# Declares a test, with the label `mutants`, of the verifier against a planted bug: FILE with its
# one occurrence of OLD replaced by NEW. The scenario's first violation must be of one of RULES,
# which are separated by `|`. Settings may follow the scenario's name, after spaces.
#
# Only SOURCE is compiled again. It defaults to FILE if that is no header, and else to the kernel of
# the stack's scenarios. Paths are from the root. Mutants whose NEW holds the condition PLANTED,
# which is true only in their own test, share one compilation of their SOURCE.
function(peerlane_mutant name scenario rules file old new)
  set(sources sim/verify/exercise_kernel.cu)
  if(ARGC GREATER 6)
    set(sources ${ARGN})
  elseif(NOT file MATCHES "\\.hpp$")
    set(sources ${file})
  endif()
  set(program ${name})
  if(new MATCHES "PLANTED")
    list(GET sources 0 program)
    cmake_path(GET program STEM program)
    string(REPLACE "PLANTED" "peerlane_planted(\"${name}\")" new "${new}")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${program})

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  get_property(text GLOBAL PROPERTY mutated:${folder}/${file})
  if("${text}" STREQUAL "")
    file(READ ${PROJECT_SOURCE_DIR}/${file} text)
  endif()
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
  set_property(GLOBAL PROPERTY mutated:${folder}/${file} "${text}")
  cmake_language(EVAL CODE "cmake_language(DEFER CALL peerlane_write_mutated [[${folder}/${file}]])")

  if(NOT TARGET mutant_${program})
    peerlane_mutant_program(${program} ${folder} "${sources}")
  endif()
  string(REPLACE " " ";" settings "${scenario}")
  list(POP_FRONT settings scenario)
  add_test(NAME mutant.${name} COMMAND mutant_${program} ${name} ${scenario} ${rules} ${settings})
  set_tests_properties(mutant.${name} PROPERTIES LABELS mutants TIMEOUT 600)
endfunction()

# peerlane_setting_mutant(NAME SCENARIO RULES KEY=VALUE...)
#
# The same for a bug that is a wrong setting, or a wrong machine. Nothing is compiled.
function(peerlane_setting_mutant name scenario rules)
  add_test(NAME mutant.${name} COMMAND mutant_none ${name} ${scenario} ${rules} ${ARGN})
  set_tests_properties(mutant.${name} PROPERTIES LABELS mutants TIMEOUT 600)
endfunction()
