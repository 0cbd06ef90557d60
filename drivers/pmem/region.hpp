#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "drivers/gpu/arithmetic.hpp"

namespace peerlane::pmem {

/// An aligned word of this size is never torn by a loss of power. Anything longer may be.
inline constexpr std::uint64_t kAtomicUnit = 8;

/// Persistent memory as kernels see it. Only the functions of pmem.hpp may use it: in simulation
/// `handle` is no address of its bytes.
struct Region {
  [[nodiscard]] PEERLANE_ANYWHERE bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    return offset <= size && bytes <= size - offset;
  }

  void* handle = nullptr;
  std::uint64_t size = 0;
};

/// Threads that make one copy together, such as a warp. Each calls with the same arguments and its
/// own rank, and moves a share. They synchronise before and after, and each calls `persist`.
struct Team {
  std::uint32_t rank = 0;
  std::uint32_t size = 1;
};

/// The host's side of a region, which lasts as long as this does.
class Mapping {
 public:
  virtual ~Mapping() = default;

  [[nodiscard]] virtual Region region() = 0;
  /// These take any offset and length, and no simulated time. They throw InputError beyond the
  /// region. What `write` has written is durable when it returns.
  virtual void read(std::uint64_t offset, std::span<std::byte> data) = 0;
  virtual void write(std::uint64_t offset, std::span<const std::byte> data) = 0;
};

}  // namespace peerlane::pmem
