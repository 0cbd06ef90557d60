# Finds nvcc, which is optional. Users' projects include this file too.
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
