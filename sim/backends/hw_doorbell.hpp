#pragma once

#include "drivers/gpu/types.hpp"

namespace peerlane::sim {

/// Of the kernel that rings the doorbell of a test read.
struct DoorbellArguments {
  gpu::Register doorbell;
  std::uint32_t value;
};

}  // namespace peerlane::sim
