peerlane_test(file_test SOURCES file_test.cpp read_only_test.cpp LIBRARIES peerlane_test_support)
# Without a GPU, the project's stand-ins for CUDA and cuFile serve the paths bounce and gds.
add_dependencies(file_test peerlane_libcufile peerlane_libcuda)
target_compile_definitions(file_test PRIVATE PEERLANE_BUILD_DIR="${PROJECT_BINARY_DIR}")
