find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# Builds ROLE_mutants.so: the design with coverage, and with the bugs of mutants.toml to choose from.
function(mutants_of role list)
  peerlane_rtl_sources(sources ${PEERLANE_RTL_DIR}/${list})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${role})
  list(TRANSFORM sources REPLACE ".*/" "${folder}/" OUTPUT_VARIABLE copies)
  list(PREPEND copies ${folder}/mutant_pkg.sv)
  add_custom_command(OUTPUT ${copies}
    COMMAND Python3::Interpreter mutate.py mutants.toml ${role} ${folder} ${sources}
    DEPENDS mutate.py mutants.toml ${sources}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  cmake_path(GET list STEM top)
  peerlane_rtl_block(${role}_mutants ROLE ${role} TOP ${top} SOURCES ${copies} COVERAGE UNOPTIMISED)
endfunction()

mutants_of(queue_engine nvme/nvme_queue_engine.f)
mutants_of(switch_port pcie/pcie_switch_port.f)
add_subdirectory(${PEERLANE_RTL_DIR}/example example)

peerlane_test(rtl_test LABEL rtl
  SOURCES block_test.cpp engine_lock_step.cpp machine_test.cpp port_lock_step.cpp
  LIBRARIES peerlane_test_support)
target_compile_definitions(rtl_test PRIVATE PEERLANE_BLOCKS="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(rtl_test queue_engine_mutants switch_port_mutants fifo_port)

find_package(benchmark REQUIRED)
add_executable(rtl_benchmark rtl_benchmark.cpp)
target_compile_options(rtl_benchmark PRIVATE -O0)
target_link_libraries(rtl_benchmark PRIVATE peerlane_sim benchmark::benchmark_main)
