#pragma once

#include "sim/backends/run_options.hpp"
#include "sim/results/result.hpp"
#include "sim/workload/job.hpp"

namespace peerlane::sim {

/// Runs a workload on real files, by the host's own I/O path, and checks every read whose contents
/// are known. It changes no file until the whole run has been found possible.
void run_on_files(const RunOptions& options, const Workload& workload, Result& result);

}  // namespace peerlane::sim
