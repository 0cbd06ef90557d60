#pragma once

#include "sim/results/result.hpp"

namespace peerlane::sim {

/// What the real parts added to each command of a load, on average, in seconds.
struct Pace {
  double host_lag = 0;  ///< The host threads saw doorbells and published completions this late.
  double copying = 0;   ///< The copy kernel's round trip.
};

/// Says whether the host kept the models' pace, and names it as the bottleneck when it did not. The
/// result has its outcome and its resources.
void report_pace(const Pace& pace, Result& result);

}  // namespace peerlane::sim
