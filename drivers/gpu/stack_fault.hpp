#pragma once

namespace peerlane::gpu {

/// Gives the calling CPU thread a stack for signal handlers, unless it has one. A fiber's stack has
/// no room for them.
void provide_signal_stack();

/// From now on, a fiber of this CPU thread that runs into its guard goes on in the reserve there,
/// and shows `overflowed`. One that needs still more ends the program with a message and the exit
/// code 1. Any other fault is handled as it was before.
void catch_stack_faults();

}  // namespace peerlane::gpu
