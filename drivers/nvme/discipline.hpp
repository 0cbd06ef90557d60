#pragma once

#include <cstdint>

namespace peerlane::nvme {

/// How threads use a queue: any number share it (queue.hpp), or one warp or block owns it and
/// submits and reaps in lock-step (lock_step.hpp).
enum class Discipline : std::uint8_t { shared, warp, block };

}  // namespace peerlane::nvme
