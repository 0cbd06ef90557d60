#pragma once

#include "drivers/fs/table.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

/// A place among the threads that a turnstile lets in at once, in the order of their arrival. Its
/// holder must wait for no other worker. It only paces threads, and guards no data.
class Turn {
 public:
  PEERLANE_DEVICE explicit Turn(Turnstile& turnstile) : turnstile_(turnstile) {
    if (turnstile.places == 0) return;
    const std::uint64_t ticket = add(turnstile.arrivals, 1);
    if (ticket < turnstile.places) return;
    gpu::wait(gpu::at_least(turnstile.departures, ticket - turnstile.places + 1, Scope::device));
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  PEERLANE_DEVICE ~Turn() {
    if (turnstile_.places != 0) add(turnstile_.departures, 1);
  }

 private:
  Turnstile& turnstile_;
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
