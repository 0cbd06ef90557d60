#pragma once

#include "drivers/fs/layout.hpp"

namespace peerlane::sim {

struct AllocatorArguments {
  fs::State* state;  ///< Of a volume on a RAM drive, with a worker for each thread.
  std::uint32_t rounds;
};

}  // namespace peerlane::sim
