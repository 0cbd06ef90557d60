#pragma once

#include <deque>
#include <memory>

#include "models/systemc/drive.hpp"
#include "rtl/adapters/blocks.hpp"
#include "sim/backends/run_options.hpp"
#include "sim/results/result.hpp"

namespace peerlane::sim {

/// Puts blocks into a machine whose parts are all plugged in, and that has not yet run. The
/// fabric's settings came through rtl::Blocks::adapt. Returns null without `--rtl`.
std::unique_ptr<rtl::Blocks> add_rtl_blocks(const RunOptions& options, models::Context& context,
                                            const models::pcie::Fabric& fabric,
                                            const std::deque<models::Drive>& drives);

void report_rtl_blocks(const rtl::Blocks* blocks, Result& result);

}  // namespace peerlane::sim
