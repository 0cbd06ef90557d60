# A test that links this is built after the program, which it can then run.
peerlane_library(peerlane_test_support SOURCES program.cpp PUBLIC peerlane_sim)
target_compile_options(peerlane_test_support PRIVATE -O0)
