#pragma once

// What the builds that run kernels on a CPU have in common.

#include <array>
#include <cstdint>

#include "drivers/gpu/arithmetic.hpp"
#include "drivers/gpu/types.hpp"

namespace peerlane::gpu {

inline constexpr unsigned kWarpSize = 32;

struct Dim3 {
  // NOLINTNEXTLINE(google-explicit-constructor): CUDA's dim3 converts from a number.
  constexpr Dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1)
      : x(along_x), y(along_y), z(along_z) {}
  [[nodiscard]] constexpr std::uint64_t count() const { return std::uint64_t{x} * y * z; }
  /// The position of the element of the given rank, x fastest.
  [[nodiscard]] constexpr Dim3 position(std::uint64_t rank) const {
    return {static_cast<unsigned>(rank % x), static_cast<unsigned>(rank / x % y),
            static_cast<unsigned>(rank / x / y)};
  }
  /// The inverse.
  [[nodiscard]] constexpr std::uint64_t rank(Dim3 position) const {
    return (std::uint64_t{position.z} * y + position.y) * x + position.x;
  }
  unsigned x, y, z;
};

/// A thread's place in its grid.
struct Coordinates {
  Dim3 thread, block, block_size, grid_size;
  unsigned lane = 0;
};

/// Those of the fiber that runs on this CPU thread.
inline thread_local constinit const Coordinates* current_coordinates = nullptr;

/// What the lanes of a warp brought to a collective operation.
struct Lanes {
  std::uint32_t mask = 0;
  std::array<std::uint64_t, kWarpSize> values{};
};

/// What the threads of a block brought to a barrier.
struct Votes {
  unsigned threads = 0;
  unsigned ayes = 0;
};

constexpr std::uint64_t updated(std::uint64_t old, Update kind, std::uint64_t operand) {
  switch (kind) {
    case Update::exchange:
      return operand;
    case Update::add:
      return old + operand;
    case Update::bit_and:
      return old & operand;
    case Update::bit_or:
      return old | operand;
    case Update::bit_xor:
      return old ^ operand;
    case Update::min:
      return lesser(old, operand);
    default:
      return greater(old, operand);
  }
}

/// A line of the caller's source, captured by a default argument.
struct Site {
  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file = "";
  int line = 0;
};

}  // namespace peerlane::gpu
