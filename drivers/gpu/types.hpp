#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "drivers/gpu/build.hpp"

namespace peerlane {

using Nanoseconds = std::chrono::nanoseconds;

/// Where a device finds memory or a register. It has no relation to a pointer.
enum class BusAddress : std::uint64_t {};

PEERLANE_ANYWHERE constexpr std::uint64_t raw(BusAddress address) {
  return static_cast<std::uint64_t>(address);
}
PEERLANE_ANYWHERE constexpr BusAddress operator+(BusAddress address, std::uint64_t bytes) {
  return BusAddress{raw(address) + bytes};
}

}  // namespace peerlane

namespace peerlane::gpu {

enum class Order : std::uint8_t { relaxed, acquire, release, acq_rel, seq_cst };

/// Who an atomic or a fence synchronises with. Peer devices and the host need `system`.
enum class Scope : std::uint8_t { block, device, system };

/// A read-modify-write operation. Comparisons are unsigned.
enum class Update : std::uint8_t { exchange, add, bit_and, bit_or, bit_xor, min, max };

/// A 32-bit device register as kernels see it. Only store_register may use it.
enum class Register : std::uint64_t {};

/// Words that many threads contend for each get a cache line of this size.
inline constexpr std::size_t kCacheLine = 128;

/// A condition on one word, which `wait` observes with acquire order.
struct Watch {
  enum class Test : std::uint8_t { equal, different, at_least, claim };

  const void* word = nullptr;
  std::uint64_t mask = 0;
  std::uint64_t value = 0;
  std::uint8_t size = 0;
  Test test = Test::equal;
  Scope scope = Scope::device;

  [[nodiscard]] PEERLANE_ANYWHERE constexpr bool holds(std::uint64_t seen) const {
    if (test == Test::at_least) return seen >= value;
    return ((seen & mask) == value) != (test == Test::different);
  }
};

template <class T>
concept Word = std::is_same_v<T, std::uint32_t> || std::is_same_v<T, std::uint64_t>;

/// The bits of `mask` in `word` equal `value`.
template <Word T>
PEERLANE_ANYWHERE Watch equals(const T& word, std::uint64_t value, Scope scope,
                               std::uint64_t mask = ~std::uint64_t{0}) {
  return {&word, mask, value, sizeof(T), Watch::Test::equal, scope};
}

template <Word T>
PEERLANE_ANYWHERE Watch differs(const T& word, std::uint64_t value, Scope scope) {
  return {&word, ~std::uint64_t{0}, value, sizeof(T), Watch::Test::different, scope};
}

/// A counter that only grows has reached `value`.
PEERLANE_ANYWHERE inline Watch at_least(const std::uint64_t& word, std::uint64_t value,
                                        Scope scope) {
  return {&word, ~std::uint64_t{0}, value, sizeof(word), Watch::Test::at_least, scope};
}

/// The waiter has changed `lock` from 0 to 1. It unlocks by storing 0 with release order.
PEERLANE_ANYWHERE inline Watch claim(std::uint32_t& lock) {
  return {&lock, ~std::uint64_t{0}, 0, sizeof(lock), Watch::Test::claim, Scope::device};
}

/// What ends a wait whose conditions never hold.
struct Limit {
  /// A word in device memory that the host sets, through Host::signal. It outranks the conditions.
  const std::uint64_t* cancel = nullptr;
  Nanoseconds deadline = Nanoseconds::max();  ///< On the clock of `now`.
};

/// Why a wait ended.
enum class Woken : std::uint8_t { first, second, timed_out, cancelled };

}  // namespace peerlane::gpu
