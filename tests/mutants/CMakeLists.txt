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
add_test(NAME mutant.every_weakened_fence_and_atomic COMMAND mutant_weakenings)
set_tests_properties(mutant.every_weakened_fence_and_atomic PROPERTIES LABELS mutants TIMEOUT 600)

add_custom_target(mutants DEPENDS mutant_none mutant_weakenings)

# Each other file here lists the mutants of one part.
file(GLOB lists CONFIGURE_DEPENDS *.cmake)
foreach(list IN LISTS lists)
  include(${list})
endforeach()
