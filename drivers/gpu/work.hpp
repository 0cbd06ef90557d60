#pragma once

// What a kernel tells the simulator about work that no hook sees. On a real processor the work
// takes its own time, and these do nothing.

#include "drivers/gpu/types.hpp"

namespace peerlane::gpu {

enum class Direction : std::uint8_t { read, write };

namespace hooks {
void compute(Nanoseconds time);
void traffic(const void* start, std::uint64_t bytes, Direction direction);
}  // namespace hooks

#ifdef PEERLANE_BUILD
inline namespace PEERLANE_BUILD {

/// The thread's arithmetic here takes `time`.
PEERLANE_DEVICE inline void compute([[maybe_unused]] Nanoseconds time) {
#ifdef PEERLANE_BUILD_SIM
  hooks::compute(time);
#endif
}

/// The thread, alone or for its warp, reads or writes that range with plain accesses. They share
/// the bandwidth of GPU memory, or cross the PCIe link to host memory. This moves no data.
PEERLANE_DEVICE inline void traffic([[maybe_unused]] const void* start,
                                    [[maybe_unused]] std::uint64_t bytes,
                                    [[maybe_unused]] Direction direction) {
#ifdef PEERLANE_BUILD_SIM
  hooks::traffic(start, bytes, direction);
#endif
}

}  // namespace PEERLANE_BUILD
#endif
}  // namespace peerlane::gpu
