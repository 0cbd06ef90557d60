#pragma once

#include <functional>

#include "drivers/nvme/array.hpp"
#include "sim/backends/rig.hpp"

namespace peerlane::sim {

/// Brings the stack up on the rig's drives, calls `use`, and shuts down in order. The array's notes
/// and failure, a DeviceError and the rig's report all go into the result.
void with_array(Rig& rig, Result& result, const std::function<void(nvme::Array&)>& use);

/// Stands by until the rig's kernels have ended, calling `tend` whenever the host has a turn.
///
/// On an interrupt it sets `stop`, a word of device memory, for kernels that watch one. Soon after,
/// it fails their I/O. It throws Interrupted once they have ended.
void await_kernels(Rig& rig, nvme::Array& array, const std::function<void()>& tend = {},
                   std::uint64_t* stop = nullptr);

}  // namespace peerlane::sim
