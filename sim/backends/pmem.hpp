#pragma once

#include <memory>

#include "drivers/pmem/region.hpp"
#include "sim/backends/rig.hpp"
#include "sim/backends/run_options.hpp"
#include "sim/workload/job.hpp"

namespace peerlane::sim {

/// The persistent memory of a rig that was opened with these options. Call it once, before
/// `begin_load`. Keep the mapping until the rig's last use, and destroy it before the rig.
///
/// In `sim` it is the model of the machine's [pmem] table, and holds zeros or `pmem.image`, which
/// is never changed. Elsewhere it is the DAX device or file `pmem.device`, which writes do change.
/// Only the stack's region of it is mapped. The model takes that region's length, and not its
/// place.
std::unique_ptr<pmem::Mapping> open_pmem(Rig& rig, const RunOptions& options);

/// The rig of `--path pmem`, whose kernels run where `pmem.initiator` says. Only in `sim` does it
/// have drives.
std::unique_ptr<Rig> open_pmem_rig(const RunOptions& options, const RigNeeds& needs);
void run_pmem_path(const RunOptions& options, const Workload& workload, Result& result);

/// await_kernels, for kernels that use no drive.
void await_pmem_kernels(gpu::Host& host, const std::function<void()>& tend, std::uint64_t* stop);

}  // namespace peerlane::sim
