#pragma once

#include <array>
#include <cstdint>

#include "traces/trace.hpp"

namespace peerlane::traces {

/// What a trace's requests are like. All but the footprint is of the transfers: the reads and
/// writes that are not empty.
struct Profile {
  explicit Profile(const Trace& trace);

  std::uint64_t transfers = 0;
  /// Element n counts those longer than 2^(n-1) bytes, up to 2^n.
  std::array<std::uint64_t, 33> by_length{};
  std::uint64_t aligned_512 = 0;  ///< In both offset and length.
  std::uint64_t aligned_4096 = 0;
  std::uint64_t sequential = 0;           ///< Those that start where their volume's last one ended.
  std::uint64_t busiest_millisecond = 0;  ///< The most that start in one, counted from time zero.
  std::uint64_t footprint = 0;            ///< The different bytes that any request touches.
};

}  // namespace peerlane::traces
