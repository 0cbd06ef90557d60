#pragma once

#include "sim/verify/scenario.hpp"

namespace peerlane::sim {

std::vector<Scenario::Size> exercise_sizes();

/// Threads make random requests through the stack, each in a part of the volume of its own, which
/// shares blocks with its neighbours' if `unaligned` is set. Every byte that they read is checked,
/// and at the end so is the media.
void exercise_stack(Trial& trial, const Case& given);

/// The same requests, judged only by whether the drives ran as many as succeeded.
void count_requests(Trial& trial, const Case& given);

}  // namespace peerlane::sim
