peerlane_kernels(peerlane_app_kernels SOURCES kernels.cu)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
peerlane_library(peerlane_apps SOURCES ${sources} PUBLIC peerlane_sim PRIVATE peerlane_app_kernels)
set_target_properties(peerlane_apps PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
