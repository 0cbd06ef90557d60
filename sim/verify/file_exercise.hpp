#pragma once

#include "sim/verify/scenario.hpp"

namespace peerlane::sim {

/// Clients on the GPU and the CPU call a file system. Every reply is checked, and at the end so is
/// the volume. On drives and on persistent memory, so are the states that a loss of power leaves.
Scenario files_in_memory();
Scenario files_on_drives();
Scenario files_on_pmem();

/// Threads take and free records and blocks, and hold no lock.
Scenario file_allocators();

}  // namespace peerlane::sim
