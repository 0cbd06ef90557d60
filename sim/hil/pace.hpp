#pragma once

#include "sim/results/result.hpp"

namespace peerlane::sim {

/// What the real parts added to each command of a load, on average, in seconds.
struct Pace {
  double host_lag = 0;  ///< The host threads saw doorbells and published completions this late.
  double copying = 0;   ///< The copy kernel's round trip.
  /// Not a time: the share of the load for which every drive stood still, awaiting a time-out and
  /// the reset after it.
  double standstill = 0;
};

/// Says whether the host kept the models' pace, and names it as the bottleneck when it did not. A
/// standstill is not held against the host, and is the bottleneck when it cost more. The result has
/// its outcome and its resources.
void report_pace(const Pace& pace, Result& result);

}  // namespace peerlane::sim
