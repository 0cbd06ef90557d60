#pragma once

#include <memory>

#include "drivers/pmem/region.hpp"
#include "sim/backends/rig.hpp"
#include "sim/backends/run_options.hpp"

namespace peerlane::sim {

/// The persistent memory of a rig that was opened with these options. Call it once, before
/// `begin_load`. Keep the mapping until the rig's last use, and destroy it before the rig.
///
/// In `sim` it is the model of the machine's [pmem] table, and holds zeros or `pmem.image`, which
/// is never changed. Elsewhere it is the DAX device or file `pmem.device`, which writes do change.
std::unique_ptr<pmem::Mapping> open_pmem(Rig& rig, const RunOptions& options);

}  // namespace peerlane::sim
