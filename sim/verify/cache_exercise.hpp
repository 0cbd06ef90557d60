#pragma once

#include "sim/verify/scenario.hpp"

namespace peerlane::sim {

std::vector<Scenario::Size> cache_sizes();

/// Threads read, write, prefetch and flush words that share the lines of a small cache.
void exercise_cache(Trial& trial, const Case& given);

std::vector<Scenario::Size> cache_flush_sizes();
/// The same, but threads mostly write a line of their own and then flush, while others evict it.
void exercise_cache_flushes(Trial& trial, const Case& given);

}  // namespace peerlane::sim
