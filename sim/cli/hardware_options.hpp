#pragma once

#include "sim/cli/load_options.hpp"

namespace peerlane::cli {

/// The options of the back ends `hw` and `file`, and `--region`.
void add_hardware_options(Command& command, LoadOptions& options);

/// The run's options with its machine. On real drives and files, `--ssds` counts those, and the
/// machine gives only the stack's settings. Throws InputError for an option of another back end.
sim::RunOptions settle_machine(const LoadOptions& options);

}  // namespace peerlane::cli
