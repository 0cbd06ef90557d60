#pragma once

#include "sim/verify/scenario.hpp"

namespace peerlane::sim {

/// Threads commit records. After any loss of power, each must be whole and no older than its last
/// commit.
Scenario power_loss_on_drives();
Scenario power_loss_on_pmem();

}  // namespace peerlane::sim
