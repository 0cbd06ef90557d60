# What another project gets, whether it finds an installation or builds these sources.
include(${CMAKE_CURRENT_LIST_DIR}/Checking.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/UserKernels.cmake)

# peerlane_offer(INCLUDE_DIR folder SIMULATOR link... DRIVERS link...)
#
# Declares these targets. They carry what the headers need, and none of Peerlane's own flags.
#   peerlane::simulator   the simulator, and the fixture of sim/verify/fixture.hpp
#   peerlane::drivers     the stack alone, for a real machine
function(peerlane_offer)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "INCLUDE_DIR" "SIMULATOR;DRIVERS")
  # peerlane_add_kernels reads these, in any folder.
  set(PEERLANE_INCLUDE_DIR ${arg_INCLUDE_DIR} CACHE INTERNAL "")
  set(PEERLANE_HAS_CUDA ${PEERLANE_HAS_CUDA} CACHE INTERNAL "")
  set(PEERLANE_GENCODE "${PEERLANE_GENCODE}" CACHE INTERNAL "")
  foreach(name simulator drivers)
    string(TOUPPER ${name} links)
    set(target peerlane::${name})
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${arg_INCLUDE_DIR})
    target_compile_features(${target} INTERFACE cxx_std_20)
    # Lazy binding saves every vector register on the caller's stack, which a fiber cannot afford.
    target_link_options(${target} INTERFACE "LINKER:-z,now" -pthread)
    target_link_libraries(${target} INTERFACE ${arg_${links}})
    peerlane_use_cuda(${target})
  endforeach()
endfunction()
