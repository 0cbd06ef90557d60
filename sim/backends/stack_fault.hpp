#pragma once

namespace peerlane::sim {

/// From now on, a simulated thread on this CPU thread that faults far beyond its stack ends the
/// program with a message and the exit code 1. It never pauses, so its canary is never looked at.
/// Any other fault is handled as it was before.
void report_stack_faults();

}  // namespace peerlane::sim
