#pragma once

#include "sim/verify/scenario.hpp"

namespace peerlane::sim {

std::vector<Scenario::Size> exercise_sizes();

/// Threads make random requests through the stack, each in a part of the volume of its own, which
/// shares blocks with its neighbours' if `unaligned` is set. Every byte that they read is checked,
/// and at the end so is the media.
void exercise_stack(Trial& trial, const Case& given);

/// Reads and writes through the asynchronous calls, two at a time in each thread.
void exercise_async(Trial& trial, const Case& given);

std::vector<Scenario::Size> lock_step_sizes();
/// Reads and writes of whole blocks, by as many teams as there are queues.
void exercise_lock_step(Trial& trial, const Case& given);

/// The same requests, judged only by whether the drives ran as many as succeeded.
void count_requests(Trial& trial, const Case& given);

}  // namespace peerlane::sim
