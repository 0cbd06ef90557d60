#pragma once

// A kernel's end of a ring. Call these unmetered: the host answers in no simulated time.

#include "drivers/gpu/device.hpp"
#include "sim/workload/ring.hpp"

namespace peerlane::sim {
inline namespace PEERLANE_BUILD {

/// Waits until a slot is in `from`, calls `use`, and leaves it in `to`. False when `stop` was set.
template <class Use>
PEERLANE_DEVICE bool use_slot(std::uint64_t& state, std::uint64_t from, std::uint64_t to,
                              const std::uint64_t* stop, Use use) {
  const bool waits = gpu::load(state, gpu::Order::acquire, gpu::Scope::system) < from;
  if (waits) {
    gpu::wake_host();
    if (gpu::wait(gpu::at_least(state, from, gpu::Scope::system), gpu::Limit{stop}) !=
        gpu::Woken::first)
      return false;
  }
  use();
  gpu::store(state, to, gpu::Order::release, gpu::Scope::system);
  // The host may have stopped at this very slot, with other threads waiting behind it.
  if (waits) gpu::wake_host();
  return true;
}

template <class T>
PEERLANE_DEVICE bool take(const Ring<T>& ring, std::uint64_t number, T& value,
                          const std::uint64_t* stop) {
  auto& slot = ring.slot(number);
  return use_slot(slot.state, ring.filled(number), ring.emptied(number), stop,
                  [&] { value = slot.value; });
}

template <class T>
PEERLANE_DEVICE bool put(const Ring<T>& ring, std::uint64_t number, const T& value,
                         const std::uint64_t* stop) {
  auto& slot = ring.slot(number);
  return use_slot(slot.state, ring.vacant(number), ring.filled(number), stop,
                  [&] { slot.value = value; });
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim
