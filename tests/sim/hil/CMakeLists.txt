peerlane_test(hil_test
  SOURCES hil_test.cpp host_port_test.cpp serial_launch_test.cpp tools_test.cpp
  LIBRARIES peerlane_test_support
  GPU_TESTS OnGpu*)

if(NOT PEERLANE_SANITIZE)
  # The code that threads share is built again with the sanitizer, and takes the place of its
  # ordinary build in the libraries.
  set(root ${PROJECT_SOURCE_DIR})
  file(GLOB shared CONFIGURE_DEPENDS ${root}/sim/hil/*.cpp ${root}/models/nvme/*.cpp)
  get_target_property(kernels peerlane_load_kernels_native SOURCES)
  add_executable(hil_races races.cpp ${shared} ${kernels}
                 ${root}/drivers/gpu/fiber.cpp ${root}/drivers/gpu/native_host.cpp
                 ${root}/drivers/nvme/array.cpp ${root}/drivers/nvme/controller.cpp)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_DEFINITIONS PEERLANE_BUILD_NATIVE)
  set_target_properties(hil_races PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                             EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(hil_races PRIVATE -fsanitize=thread -O0 -g1 -Wno-tsan)
  target_link_options(hil_races PRIVATE -fsanitize=thread LINKER:--allow-multiple-definition)
  target_link_libraries(hil_races PRIVATE peerlane_sim)
  # The sanitizer cannot start under the widest address randomisation.
  add_test(NAME Hil.HasNoDataRace COMMAND setarch -R $<TARGET_FILE:hil_races>)
  add_test(NAME Hil.APlantedRaceIsReported COMMAND setarch -R $<TARGET_FILE:hil_races> plant)
  set_tests_properties(Hil.APlantedRaceIsReported PROPERTIES PASS_REGULAR_EXPRESSION "data race")
endif()
