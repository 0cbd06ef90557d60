find_package(pugixml REQUIRED)

peerlane_library(peerlane_doctor
  SOURCES diagnosis.cpp probe.cpp software.cpp survey.cpp topology.cpp
  PRIVATE peerlane_cufile_settings peerlane_traces fmt::fmt pugixml::pugixml ${CMAKE_DL_LIBS})
set_target_properties(peerlane_doctor PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
target_compile_options(peerlane_doctor PRIVATE -O1)
