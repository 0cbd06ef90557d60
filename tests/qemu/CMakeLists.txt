add_executable(module_check module_check.cpp)
target_compile_options(module_check PRIVATE -O0)
target_link_libraries(module_check PRIVATE peerlane_hw)
