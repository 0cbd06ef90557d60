#pragma once

#include <string_view>

namespace peerlane::sim {

/// A load can fit the modelled machine and still be too large for the one that simulates it. This
/// throws InputError if `bytes`, the least that `what` will touch, is more than this machine's
/// memory and swap, its container's limit, or `ulimit -m`.
void require_memory(double bytes, std::string_view what, std::string_view remedy);

}  // namespace peerlane::sim
