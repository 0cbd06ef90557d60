#pragma once

#include "sim/results/result.hpp"

namespace peerlane::sim {

/// Adds `write_amplification`, over the devices that count what their media writes. It adds nothing
/// when none of them was written to.
void report_write_amplification(Result& result);

}  // namespace peerlane::sim
