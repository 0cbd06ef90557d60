include(${PROJECT_SOURCE_DIR}/cmake/Rtl.cmake)

peerlane_rtl_block(peerlane_queue_engine BUILT_IN
  ROLE queue_engine TOP nvme_queue_engine SOURCES nvme/nvme_queue_engine.f)
peerlane_rtl_block(peerlane_switch_port BUILT_IN
  ROLE switch_port TOP pcie_switch_port SOURCES pcie/pcie_switch_port.f)

file(GLOB sources CONFIGURE_DEPENDS adapters/*.cpp)
peerlane_library(peerlane_rtl
  SOURCES ${sources}
  PUBLIC peerlane_models
  PRIVATE peerlane_queue_engine peerlane_switch_port fmt::fmt ${CMAKE_DL_LIBS})
peerlane_batch_by_folder(peerlane_rtl)
