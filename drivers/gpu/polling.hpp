#pragma once

// Waiting on real processors, where the only way to see a device's write is to poll for it.

#include "drivers/gpu/types.hpp"

namespace peerlane::gpu {
inline namespace PEERLANE_BUILD {

/// Real time cannot be stopped, so this does nothing.
struct Unmetered {
  PEERLANE_DEVICE Unmetered() {}  // With a trivial one, nvcc calls each such variable unused.
};

PEERLANE_DEVICE inline bool poll(const Watch& watch) {
  if (watch.size == sizeof(std::uint64_t)) {
    return watch.holds(
        load(*static_cast<const std::uint64_t*>(watch.word), Order::acquire, watch.scope));
  }
  auto& word = *static_cast<std::uint32_t*>(const_cast<void*>(watch.word));
  if (watch.test != Watch::Test::claim) return watch.holds(load(word, Order::acquire, watch.scope));
  return load(word, Order::relaxed, watch.scope) == 0 &&
         compare_exchange(word, 0, 1, Order::acquire, watch.scope) == 0;
}

PEERLANE_DEVICE inline Woken wait(const Watch& first, const Watch& second,
                                  const Limit& limit = {}) {
  constexpr std::uint32_t kPollsPerLimitCheck = 32;
  for (std::uint32_t polls = 0;; ++polls) {
    const bool check_limit = polls % kPollsPerLimitCheck == 0;
    if (check_limit && limit.cancel != nullptr &&
        load(*limit.cancel, Order::relaxed, Scope::system) != 0) {
      // Orders the caller's reuse of its buffers after whatever the host did before it cancelled.
      load(*limit.cancel, Order::acquire, Scope::system);
      return Woken::cancelled;
    }
    // The clock is read first: a thread that was descheduled must look again before it gives up.
    const bool late = check_limit && polls != 0 && now() >= limit.deadline;
    if (poll(first)) return Woken::first;
    if (second.word != nullptr && poll(second)) return Woken::second;
    if (late) return Woken::timed_out;
    pause(polls);
  }
}

PEERLANE_DEVICE inline Woken wait(const Watch& watch, const Limit& limit = {}) {
  return wait(watch, Watch{}, limit);
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::gpu
