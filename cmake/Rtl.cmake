# Builds SystemVerilog blocks with Verilator. It needs nothing else of Peerlane's build, so another
# project can include it by itself.
include_guard(GLOBAL)

find_program(PEERLANE_VERILATOR verilator REQUIRED)
execute_process(COMMAND ${PEERLANE_VERILATOR} --getenv VERILATOR_ROOT
                OUTPUT_VARIABLE verilator_root OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH peerlane_root)
set(PEERLANE_RTL_DIR ${peerlane_root}/rtl CACHE INTERNAL "")

# Each program or shared library has a run time of its own, and shows it to no other. The code is
# Verilator's, so the project's warnings and clang-tidy stay away from it.
function(_peerlane_verilated_code name)
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF
    EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${name} PRIVATE -w)
endfunction()

add_library(peerlane_verilator STATIC EXCLUDE_FROM_ALL
  ${PEERLANE_RTL_DIR}/verilator/runtime.cpp ${verilator_root}/include/verilated_vcd_c.cpp)
target_include_directories(peerlane_verilator SYSTEM PUBLIC
  ${verilator_root}/include ${verilator_root}/include/vltstd)
target_include_directories(peerlane_verilator PUBLIC ${peerlane_root})
target_compile_features(peerlane_verilator PUBLIC cxx_std_20)
target_compile_options(peerlane_verilator PRIVATE -O1)
set_source_files_properties(${verilator_root}/include/verilated_vcd_c.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
_peerlane_verilated_code(peerlane_verilator)

add_library(peerlane_verilator_coverage STATIC EXCLUDE_FROM_ALL
  ${verilator_root}/include/verilated_cov.cpp)
target_link_libraries(peerlane_verilator_coverage PUBLIC peerlane_verilator)
target_compile_options(peerlane_verilator_coverage PRIVATE -O0)
_peerlane_verilated_code(peerlane_verilator_coverage)

# Gives the files that a list such as rtl/nvme/nvme_queue_engine.f names.
function(peerlane_rtl_sources result list)
  cmake_path(GET list PARENT_PATH folder)
  file(STRINGS ${list} sources REGEX "^[^/].*\\.s?v$")
  list(TRANSFORM sources PREPEND ${folder}/)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# peerlane_rtl_block(NAME ROLE queue_engine|switch_port TOP module SOURCES file...
#                    [COVERAGE] [UNOPTIMISED] [BUILT_IN] [VERILATOR_ARGS argument...])
#
# Builds NAME.so for `--rtl-block`. Packages come first among the sources, and a .f file stands for
# those that it lists. BUILT_IN makes a static library instead, with its design in NAME_design().
function(peerlane_rtl_block name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COVERAGE;UNOPTIMISED;BUILT_IN" "ROLE;TOP"
                        "SOURCES;VERILATOR_ARGS")
  if(arg_ROLE STREQUAL queue_engine)
    set(pins EngineBlock)
  elseif(arg_ROLE STREQUAL switch_port)
    set(pins PortBlock)
  else()
    message(FATAL_ERROR "${name}: ROLE is '${arg_ROLE}'; expected queue_engine or switch_port")
  endif()

  set(sources "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    if(source MATCHES "\\.f$")
      peerlane_rtl_sources(source ${source})
    endif()
    list(APPEND sources ${source})
  endforeach()
  # Assertions and coverage name their files as Verilator was given them.
  set(arguments ${arg_VERILATOR_ARGS})
  foreach(source IN LISTS sources)
    cmake_path(NORMAL_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_SOURCE_DIR})
    list(APPEND arguments ${source})
  endforeach()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.verilated)
  if(arg_BUILT_IN)
    set(entry ${name}_design)
    add_library(${name} STATIC ${folder}/hot.cpp ${folder}/cold.cpp)
  else()
    set(entry peerlane_rtl_design)
    add_library(${name} MODULE ${folder}/hot.cpp ${folder}/cold.cpp)
    set_target_properties(${name} PROPERTIES PREFIX "")
  endif()
  _peerlane_verilated_code(${name})
  if(arg_COVERAGE)
    list(APPEND arguments --coverage-line)
    target_link_libraries(${name} PRIVATE peerlane_verilator_coverage)
  endif()
  target_link_libraries(${name} PRIVATE peerlane_verilator)
  target_compile_definitions(${name} PRIVATE VM_COVERAGE=$<BOOL:${arg_COVERAGE}>)
  set_source_files_properties(${folder}/cold.cpp PROPERTIES COMPILE_OPTIONS -O0)
  set_source_files_properties(${folder}/hot.cpp PROPERTIES
    COMPILE_OPTIONS $<IF:$<BOOL:${arg_UNOPTIMISED}>,-O0,-O2>)

  string(MAKE_C_IDENTIFIER V${name} prefix)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Verilate.cmake)
  add_custom_command(OUTPUT ${folder}/hot.cpp ${folder}/cold.cpp
    COMMAND ${CMAKE_COMMAND} -DVERILATOR=${PEERLANE_VERILATOR} "-DARGUMENTS=${arguments}"
            -DFOLDER=${folder} -DPREFIX=${prefix} -DTOP=${arg_TOP} -DPINS=${pins} -DENTRY=${entry}
            -P ${script}
    DEPENDS ${sources} ${script}
    WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
    COMMENT "Verilating ${arg_TOP}"
    VERBATIM)
endfunction()
