find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# peerlane_test(NAME SOURCES file... LIBRARIES library... [LABEL label])
function(peerlane_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  # GoogleTest's headers cost more to compile than the tests, so each program compiles them once.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gtest_main GTest::gmock rapidcheck)
  target_compile_definitions(${name} PRIVATE PEERLANE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  if(NOT arg_LABEL)
    set(arg_LABEL unit)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 600 ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

add_subdirectory(traces)
add_subdirectory(sim/cufile)
add_subdirectory(drivers/hw)
add_subdirectory(qemu)
