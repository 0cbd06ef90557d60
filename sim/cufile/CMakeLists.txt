# The libraries that `peerlane run` loads into a program. It finds them at ../lib/peerlane.
# A program may bring another libstdc++, and has no sanitizer, so they depend on neither.
add_library(peerlane_preload_options INTERFACE)
target_include_directories(peerlane_preload_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(peerlane_preload_options INTERFACE PEERLANE_WITHOUT_CUDA_H)
target_compile_options(peerlane_preload_options INTERFACE -O1 -fPIC -Wall -Wextra -Wshadow
  -Wno-missing-field-initializers -Wno-restrict $<$<BOOL:${PEERLANE_WERROR}>:-Werror>)

add_custom_target(peerlane_preloads)

# peerlane_preload(NAME FILE VERSION FOLDER EXPORTS source...), where EXPORTS is a version script.
function(peerlane_preload name file version folder exports)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} SOVERSION ${version} UNITY_BUILD ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/peerlane/${folder} BUILD_RPATH_USE_ORIGIN ON)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${exports}\n")
  set_property(TARGET ${name} PROPERTY LINK_DEPENDS ${script})
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${script},--gc-sections,-z,nodelete)
  target_link_libraries(${name} PRIVATE peerlane_preload_options Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(peerlane_preloads ${name})
endfunction()

add_library(peerlane_cufile_settings STATIC settings.cpp)
target_link_libraries(peerlane_cufile_settings PRIVATE peerlane_preload_options
  nlohmann_json::nlohmann_json)

peerlane_preload(peerlane_libcufile cufile 0 ""
  "{ global: cuFile*; peerlane_cufile_*; pthread_create; pthread_join; local: *; };"
  library/cuda.cpp library/driver.cpp library/recorder.cpp library/streams.cpp library/transfer.cpp)
target_link_libraries(peerlane_libcufile PRIVATE peerlane_cufile_settings)

peerlane_preload(peerlane_redirect peerlane_redirect 0 "" "{ global: la_*; local: *; };"
  library/redirect.cpp)

peerlane_preload(peerlane_libcuda cuda 1 stand-in
  "{ global: cu*; peerlane_stand_in_*; _ZN8peerlane8stand_in*; local: *; };"
  stand_in/driver_api.cpp stand_in/memory.cpp stand_in/streams.cpp)

# A program asks for the runtime's symbols by the version that it was linked with.
add_library(peerlane_cudart OBJECT stand_in/runtime_api.cpp)
target_link_libraries(peerlane_cudart PRIVATE peerlane_preload_options)
foreach(version 11.0 12 13)
  peerlane_preload(peerlane_libcudart${version} cudart ${version} stand-in/${version}
    "libcudart.so.${version} { global: cuda*; __cuda*; local: *; };"
    $<TARGET_OBJECTS:peerlane_cudart>)
  target_link_libraries(peerlane_libcudart${version} PRIVATE peerlane_libcuda)
  set_target_properties(peerlane_libcudart${version} PROPERTIES INSTALL_RPATH $ORIGIN/..)
endforeach()

add_dependencies(peerlane peerlane_preloads)

peerlane_library(peerlane_prediction SOURCES lanes.cpp launch.cpp prediction.cpp record.cpp
  PUBLIC peerlane_sim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(peerlane_prediction PROPERTIES UNITY_BUILD ON)
target_compile_options(peerlane_prediction PRIVATE -O1)
target_link_libraries(peerlane PRIVATE peerlane_prediction)
