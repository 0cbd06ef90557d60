#pragma once

#include <string>

#include "sim/results/result.hpp"

namespace peerlane::sim {

/// Judges a condition on a number of the result's JSON, such as "iops>=1.2M" or
/// "latency_us.read.p99<50us". Throws InputError when it is malformed or names no number.
Expectation judge(const std::string& condition, const Result& result);

/// Throws now what `judge` would throw after the run, where that can be known.
void check_condition(const std::string& condition);

}  // namespace peerlane::sim
