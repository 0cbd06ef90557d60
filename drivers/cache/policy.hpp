#pragma once

// Replacement policies. A policy owns Slot::usage, which is zero when a line arrives, and
// Shared::hand. It only advises: the cache never evicts a pinned line, and stops asking `spares`
// when a search grows long.

#include "drivers/cache/directory.hpp"

namespace peerlane::cache {
inline namespace PEERLANE_BUILD {

/// Evicts lines in the order of their slots.
struct Fifo {
  /// Called on every hit.
  PEERLANE_DEVICE static void touch(Slot& /*slot*/) {}
  /// The next slot to consider.
  PEERLANE_DEVICE static std::uint32_t candidate(const Layout& cache) {
    return gpu::update(cache.shared->hand, Update::add, 1, Order::relaxed, Scope::device) %
           cache.lines;
  }
  /// Whether to pass over a candidate that could be evicted.
  PEERLANE_DEVICE static bool spares(Slot& /*slot*/) { return false; }
};

/// Spares a line that was hit since the hand last came by.
struct Clock : Fifo {
  PEERLANE_DEVICE static void touch(Slot& slot) {
    gpu::store(slot.usage, 1, Order::relaxed, Scope::device);
  }
  PEERLANE_DEVICE static bool spares(Slot& slot) {
    return gpu::update(slot.usage, Update::exchange, 0, Order::relaxed, Scope::device) != 0;
  }
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::cache
