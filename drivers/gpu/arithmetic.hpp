#pragma once

#include <cstdint>

#include "drivers/gpu/build.hpp"

namespace peerlane {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

/// 2^64 divided by the golden ratio.
inline constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;

// std::min and std::max take references, which kernels cannot bind to a constant.
template <class T>
PEERLANE_ANYWHERE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
PEERLANE_ANYWHERE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

PEERLANE_ANYWHERE constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t unit) {
  return value / unit + (value % unit != 0 ? 1 : 0);
}

/// `unit` is a power of two.
PEERLANE_ANYWHERE constexpr std::uint64_t align_down(std::uint64_t value, std::uint64_t unit) {
  return value & ~(unit - 1);
}
PEERLANE_ANYWHERE constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t unit) {
  return align_down(value + unit - 1, unit);
}

/// A bijection that spreads every input bit over the output.
PEERLANE_ANYWHERE constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 32)) * kGolden;
  x = (x ^ (x >> 32)) * kGolden;
  return x ^ (x >> 32);
}

/// The inverse of mix.
PEERLANE_ANYWHERE constexpr std::uint64_t unmix(std::uint64_t x) {
  constexpr std::uint64_t kInverse = 0xf1de83e19937733d;
  static_assert(kGolden * kInverse == 1);
  x = (x ^ (x >> 32)) * kInverse;
  x = (x ^ (x >> 32)) * kInverse;
  return x ^ (x >> 32);
}

/// A seeded stream of random numbers, the same on every platform and build.
class Random {
 public:
  /// Streams of one seed are independent of each other.
  PEERLANE_ANYWHERE constexpr explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : state_(mix(mix(seed + kGolden) + stream)) {}

  PEERLANE_ANYWHERE constexpr std::uint64_t next() { return mix(mix(state_ += kGolden)); }

  /// Uniform in [0, bound).
  PEERLANE_ANYWHERE constexpr std::uint64_t below(std::uint64_t bound) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }

  /// Uniform in [0, 1).
  PEERLANE_ANYWHERE constexpr double fraction() {
    return static_cast<double>(next() >> 11) * 0x1p-53;
  }

 private:
  std::uint64_t state_;
};

}  // namespace peerlane
