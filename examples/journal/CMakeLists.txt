cmake_minimum_required(VERSION 3.25)
project(journal LANGUAGES CXX)

set(PEERLANE_GIT_URL "" CACHE STRING "Build Peerlane from here, in place of an installed one")
set(PEERLANE_GIT_TAG main CACHE STRING "Its branch, tag or commit")
if(PEERLANE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(peerlane GIT_REPOSITORY ${PEERLANE_GIT_URL} GIT_TAG ${PEERLANE_GIT_TAG})
  FetchContent_MakeAvailable(peerlane)
else()
  find_package(peerlane REQUIRED)
endif()
find_package(GTest REQUIRED)

# `journal` runs in the simulator. Where nvcc is present, `journal_gpu` is the same code for a GPU.
peerlane_add_kernels(journal SOURCES journal.cu)

add_executable(journal_test journal_test.cpp)
target_link_libraries(journal_test PRIVATE journal GTest::gtest_main)

enable_testing()
include(GoogleTest)
gtest_discover_tests(journal_test)
