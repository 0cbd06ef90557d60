#pragma once

#include "rtl/adapters/options.hpp"
#include "sim/cli/command.hpp"

namespace peerlane::cli {

/// `--rtl`, and the options that refine it. Each of those implies it.
void add_rtl_options(Command& command, rtl::Options& options);

}  // namespace peerlane::cli
