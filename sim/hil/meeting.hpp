#pragma once

#include <cstdint>

#include "drivers/gpu/host.hpp"

namespace peerlane::sim {

/// Two kernels of one thread each arrive, and wait a while for the other.
struct MeetingArguments {
  struct Counts {
    std::uint64_t arrived;
    std::uint64_t met;
  };

  Counts* counts;
  Nanoseconds patience;
};

/// Whether a kernel of each host can run at the same time. It returns even where a launch blocks,
/// since neither kernel waits longer than `patience`.
bool kernels_meet(gpu::Host& one, gpu::Host& other, Nanoseconds patience);

}  // namespace peerlane::sim
