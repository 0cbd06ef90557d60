#pragma once

#include <memory>

#include "sim/backends/rig.hpp"
#include "sim/backends/run_options.hpp"
#include "sim/workload/job.hpp"

namespace peerlane::sim {

/// One way to run a load. It has either a rig, on which the stack runs, or a `run` of its own.
struct Engine {
  const char* backend;
  const char* path;
  std::unique_ptr<Rig> (*open)(const RunOptions& options, const RigNeeds& needs) = nullptr;
  /// Fills in the outcome, the checks and the resources.
  void (*run)(const RunOptions& options, const Workload& workload, Result& result) = nullptr;
};

const std::vector<Engine>& engines();

/// The rig of the options' back end and path. Throws InputError when they have none.
std::unique_ptr<Rig> open_rig(const RunOptions& options, const RigNeeds& needs);

/// Calls `run`, and completes the result around it: what ran where, the bottleneck and the host's
/// costs. A DeviceError becomes the result's error.
Result measure(const RunOptions& options, const std::string& description,
               const std::function<void(Result&)>& run);

Result run_workload(const RunOptions& options, const Workload& workload);

}  // namespace peerlane::sim
