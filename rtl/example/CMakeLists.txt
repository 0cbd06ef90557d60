# A project of its own, to copy. It builds fifo_port.so for `--rtl-block`.
cmake_minimum_required(VERSION 3.25)
project(fifo_port LANGUAGES CXX)

set(PEERLANE_ROOT ${CMAKE_CURRENT_SOURCE_DIR}/../.. CACHE PATH "A checkout of Peerlane")
include(${PEERLANE_ROOT}/cmake/Rtl.cmake)

peerlane_rtl_block(fifo_port
  ROLE switch_port
  TOP fifo_port
  SOURCES ${PEERLANE_RTL_DIR}/pcie/pcie_pkg.sv fifo_port.sv)
