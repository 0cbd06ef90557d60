#pragma once

// What `trace info` says of a trace: to a reader, and as JSON.

#include <string>

#include "sim/results/json.hpp"
#include "traces/profile.hpp"

namespace peerlane::cli {

std::string describe_trace(const traces::Summary& summary, const traces::Profile& profile);
sim::Fields trace_fields(const traces::Summary& summary, const traces::Profile& profile);

}  // namespace peerlane::cli
