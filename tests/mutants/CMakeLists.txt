include(${PROJECT_SOURCE_DIR}/cmake/Mutants.cmake)

add_library(peerlane_mutant_main OBJECT main.cpp)
target_link_libraries(peerlane_mutant_main PUBLIC peerlane_verify)
target_compile_options(peerlane_mutant_main PRIVATE -O0)
add_executable(mutant_none)
target_link_libraries(mutant_none PRIVATE peerlane_mutant_main)

add_executable(mutant_weakenings weakenings.cpp)
target_link_libraries(mutant_weakenings PRIVATE peerlane_verify)
target_compile_options(mutant_weakenings PRIVATE -O0)
target_compile_definitions(mutant_weakenings PRIVATE PEERLANE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
foreach(audit "nvme io faults late_writes lock_step" "cache cache cache_faults cache_flushes"
              "fs files files_drives allocators" "pmem power_pmem")
  string(REPLACE " " ";" scenarios ${audit})
  list(POP_FRONT scenarios part)
  add_test(NAME mutant.weakened_${part} COMMAND mutant_weakenings drivers/${part} ${scenarios})
  set_tests_properties(mutant.weakened_${part} PROPERTIES LABELS mutants TIMEOUT 3600)
endforeach()

add_custom_target(mutants DEPENDS mutant_none mutant_weakenings)

# Each other file here lists the mutants of one part.
file(GLOB lists CONFIGURE_DEPENDS *.cmake)
foreach(list IN LISTS lists)
  include(${list})
endforeach()
