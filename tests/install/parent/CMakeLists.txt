# A project that takes Peerlane in, and must be left as it was.
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
enable_testing()

include(FetchContent)
FetchContent_Declare(peerlane SOURCE_DIR ${PEERLANE})
# What it gives must be seen beyond the scope that fetched it.
block()
  FetchContent_MakeAvailable(peerlane)
endblock()

if(CMAKE_BUILD_TYPE OR TARGET fmt::fmt OR TARGET Boost::context)
  message(FATAL_ERROR "Peerlane set the build type, or left its dependencies' targets here")
endif()

set(example ${PEERLANE}/examples/journal)
peerlane_add_kernels(journal SOURCES ${example}/journal.cu)
add_executable(journal_test ${example}/journal_test.cpp)
target_link_libraries(journal_test PRIVATE journal peerlane::drivers)
add_custom_target(smoke COMMAND $<TARGET_FILE:peerlane::peerlane> --version)
