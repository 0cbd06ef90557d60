#pragma once

#include <memory>
#include <string>
#include <vector>

#include "drivers/nvme/pci_function.hpp"
#include "models/pcie/endpoint.hpp"

namespace peerlane::models {

class WatchTable;

/// The memory of the host or of a GPU: allocations, and the bus addresses at which devices find
/// them.
///
/// Mapped pages are scattered over the window, and no address is used twice. So DMA that assumes
/// contiguous pages, or outlasts its mapping, hits nothing and is reported.
class BusMemory : private pcie::Target {
 public:
  BusMemory(Context& context, WatchTable& watches, pcie::Endpoint& endpoint, std::uint64_t capacity,
            std::uint64_t page_size);

  [[nodiscard]] std::uint64_t page_size() const { return page_size_; }
  /// Throws InputError beyond the capacity. The allocation may outlast this object.
  std::shared_ptr<std::byte> allocate(std::uint64_t bytes);
  [[nodiscard]] bool holds(const void* pointer) const;
  nvme::DmaMapping map(const gpu::Memory& memory);

 private:
  struct Allocation {
    std::uintptr_t start;
    std::uint64_t bytes;
    std::weak_ptr<std::byte> alive;
  };
  using Pages = std::vector<std::span<std::byte>>;

  bool read(const pcie::Endpoint& requester, BusAddress address,
            std::span<std::byte> data) override;
  bool write(const pcie::Endpoint& requester, BusAddress address,
             std::span<const std::byte> data) override;
  template <class Use>
  bool access(const pcie::Endpoint& requester, const char* verb, BusAddress address,
              std::size_t bytes, Use use);

  Context& context_;
  WatchTable& watches_;
  std::string name_;
  std::uint64_t capacity_;
  std::uint64_t page_size_;
  BusAddress window_;
  std::vector<Allocation> allocations_;  ///< In ascending order.
  /// In the order of their mapping. An unmapped one is empty. Leases may outlast this object.
  std::shared_ptr<Pages> pages_ = std::make_shared<Pages>();
};

}  // namespace peerlane::models
