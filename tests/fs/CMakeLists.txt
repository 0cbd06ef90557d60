peerlane_test(fs_test
  SOURCES command_test.cpp image_test.cpp model_test.cpp power_test.cpp service_test.cpp
  LIBRARIES peerlane_sim_fs peerlane_cache peerlane_test_support)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/labels.cmake)
