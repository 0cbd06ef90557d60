#pragma once

#include "models/gpu/config.hpp"

namespace peerlane::models {

struct HostConfig {
  pcie::RootConfig root;
  /// A core counts as a multiprocessor, on which any number of threads take turns.
  ProcessorConfig cpu{.multiprocessors = 32,
                      .memory = 512 * kGiB,
                      .launch = 0ns,
                      .load = 1ns,
                      .host_load = 1ns,
                      .store = 1ns,
                      .atomic = 5ns,
                      .atomic_rate = Rate(200e6),
                      .block_fence = 0ns,
                      .device_fence = 0ns,
                      .system_fence = 1ns,
                      .register_store = 40ns,
                      .barrier = 0ns,
                      .warp_operation = 0ns,
                      .task_switch = 10ns};
};

void declare(Parameters& parameters, HostConfig& config);

}  // namespace peerlane::models
