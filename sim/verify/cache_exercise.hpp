#pragma once

#include "sim/verify/scenario.hpp"

namespace peerlane::sim {

std::vector<Scenario::Size> cache_sizes();

/// Threads read, write, prefetch and flush words that share the lines of a small cache.
void exercise_cache(Trial& trial, const Case& given);

}  // namespace peerlane::sim
