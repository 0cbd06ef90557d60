# Finds nvcc, which is optional, and declares the function that builds kernel code.
if(PEERLANE_CUDA AND NOT PEERLANE_SANITIZE)
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER AND EXISTS /usr/local/cuda/bin/nvcc)
    set(CMAKE_CUDA_COMPILER /usr/local/cuda/bin/nvcc CACHE FILEPATH "The CUDA compiler")
  endif()
  check_language(CUDA)
endif()

set(PEERLANE_HAS_CUDA OFF)
if(PEERLANE_CUDA AND NOT PEERLANE_SANITIZE AND CMAKE_CUDA_COMPILER)
  set(peerlane_gencode "")
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # One front-end pass serves both GPUs, and the PTX serves later ones.
    set(CMAKE_CUDA_ARCHITECTURES OFF)
    set(peerlane_gencode "-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]")
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.2)
    message(WARNING "The GPU build needs CUDA 12.2 or later, so it is left out.")
  else()
    find_package(CUDAToolkit REQUIRED)
    set(PEERLANE_HAS_CUDA ON)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
    target_compile_definitions(peerlane_options INTERFACE PEERLANE_HAS_CUDA)
    # CMake 3.25.1 does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA_STANDARD 20)
    target_compile_options(peerlane_options INTERFACE
      "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;${peerlane_gencode}>"
      "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${PEERLANE_WERROR}>>:-Werror=all-warnings>")
  endif()
endif()

# Compiles the sources for a CPU, as the objects of the target NAME_BUILD.
function(peerlane_cpu_kernels name build sources libraries)
  set(wrappers "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM stem)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${name}_${build}/${stem}.cpp)
    # A path below an include folder is the same in every checkout, so compiler caches hit.
    cmake_path(IS_PREFIX PROJECT_SOURCE_DIR ${source} in_project)
    if(in_project)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    endif()
    file(CONFIGURE OUTPUT ${wrapper} @ONLY
         CONTENT "#include \"drivers/gpu/device.hpp\"\n#include \"@source@\"\n")
    list(APPEND wrappers ${wrapper})
  endforeach()
  add_library(${name}_${build} OBJECT ${wrappers})
  string(TOUPPER ${build} upper)
  target_compile_definitions(${name}_${build} PRIVATE PEERLANE_BUILD_${upper})
  # Kernels view the same payload through several types, as they may under nvcc.
  target_compile_options(${name}_${build} PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas)
  target_link_libraries(${name}_${build} PRIVATE peerlane_drivers ${libraries})
endfunction()

# peerlane_kernels(NAME SOURCES file.cu... [LIBRARIES library...] [LINT_NATIVE])
#
# Declares a library that holds each source built for the simulator, for CPU threads and, where nvcc
# is present, for the GPU. clang-tidy reads the first build, and with LINT_NATIVE the second too.
function(peerlane_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LINT_NATIVE" "" "SOURCES;LIBRARIES")
  peerlane_cpu_kernels(${name} sim "${arg_SOURCES}" "${arg_LIBRARIES}")
  peerlane_cpu_kernels(${name} native "${arg_SOURCES}" "${arg_LIBRARIES}")
  if(NOT arg_LINT_NATIVE)
    set_target_properties(${name}_native PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  add_library(${name} STATIC $<TARGET_OBJECTS:${name}_sim> $<TARGET_OBJECTS:${name}_native>)
  if(PEERLANE_HAS_CUDA)
    target_sources(${name} PRIVATE ${arg_SOURCES})
  endif()
  # The simulator's build calls hooks, which the models define.
  target_link_libraries(${name} PUBLIC peerlane_drivers ${arg_LIBRARIES} PRIVATE peerlane_models)
endfunction()
