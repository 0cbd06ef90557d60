cmake_minimum_required(VERSION 3.25)
project(journal LANGUAGES CXX)

find_package(peerlane REQUIRED)
find_package(GTest REQUIRED)

# `journal` runs in the simulator. Where nvcc is present, `journal_gpu` is the same code for a GPU.
peerlane_add_kernels(journal SOURCES journal.cu)

add_executable(journal_test journal_test.cpp)
target_link_libraries(journal_test PRIVATE journal GTest::gtest_main)

enable_testing()
include(GoogleTest)
gtest_discover_tests(journal_test)
