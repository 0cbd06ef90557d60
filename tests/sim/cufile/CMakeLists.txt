peerlane_test(cufile_test SOURCES library_test.cpp
  LIBRARIES peerlane_options peerlane_libcufile peerlane_libcuda)
