#pragma once

#include "sim/backends/run_options.hpp"
#include "sim/results/result.hpp"
#include "sim/workload/job.hpp"

namespace peerlane::gds {

/// `--path gds` and `--path bounce`: CPU threads make blocking calls on one file, which is the
/// whole volume. They take the GPUs in turn, and every node runs the whole of every job.
void run_requests(const sim::RunOptions& options, const sim::Workload& workload,
                  sim::Result& result);

}  // namespace peerlane::gds
