#pragma once

#include "drivers/fs/calls.hpp"
#include "drivers/fs/layout.hpp"
#include "drivers/gpu/device.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

PEERLANE_DEVICE inline gpu::Watch ring_turn(const Ring& ring, std::uint64_t ticket, bool full) {
  const std::uint64_t turn = 2 * (ticket / Ring::kEntries) + (full ? 1 : 0);
  return gpu::equals(ring.entries[ticket % Ring::kEntries], turn << 32, gpu::Scope::device,
                     ~std::uint64_t{0} << 32);
}

/// A GPU thread's way to the service's rings, or to the host.
class GpuPort {
 public:
  /// Each index below Handle::clients is used once in a kernel, which ends when all have left.
  PEERLANE_DEVICE GpuPort(const Handle& handle, std::uint32_t index)
      : handle_(handle), index_(index), ring_(index) {}

  /// The client's last call.
  PEERLANE_DEVICE void leave() const {
    if (handle_.state == nullptr) return;
    gpu::update(handle_.session->left, gpu::Update::add, 1, gpu::Order::release,
                gpu::Scope::device);
  }

 protected:
  [[nodiscard]] PEERLANE_DEVICE std::uint32_t window() const { return handle_.window; }
  [[nodiscard]] PEERLANE_DEVICE Paths& paths() const { return handle_.paths[index_]; }

  PEERLANE_OUTLINED void post(std::uint32_t slot, const Request& request) {
    using gpu::Order;
    using gpu::Scope;
    const std::uint32_t number = index_ * handle_.window + slot;
    Cell& cell = handle_.cells[number];
    cell.request = request;
    if (handle_.state == nullptr) {
      gpu::store(cell.posted, cell.posted + 1, Order::release, Scope::system);
      return gpu::wake_host();
    }
    ++cell.posted;
    Ring& ring = handle_.rings[ring_++ % handle_.ring_count];
    const std::uint64_t ticket =
        gpu::update(ring.puts, gpu::Update::add, 1, Order::relaxed, Scope::device);
    gpu::wait(ring_turn(ring, ticket, false));
    gpu::store(ring.entries[ticket % Ring::kEntries], ring_turn(ring, ticket, true).value | number,
               Order::release, Scope::device);
  }

  PEERLANE_OUTLINED Reply await(std::uint32_t slot) const {
    const Cell& cell = handle_.cells[index_ * handle_.window + slot];
    gpu::wait(gpu::at_least(cell.answered, cell.posted,
                            handle_.state == nullptr ? gpu::Scope::system : gpu::Scope::device));
    return cell.reply;
  }

 private:
  const Handle& handle_;
  std::uint32_t index_;
  std::uint32_t ring_;
};

/// Data and listings must lie in global memory, since another thread moves them. Paths need not.
using Client = Calls<GpuPort>;

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
