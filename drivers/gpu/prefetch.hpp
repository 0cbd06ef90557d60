#pragma once

#include <cstddef>

namespace peerlane::gpu {

/// Asks for memory to be brought into the host's caches. It need not be valid.
[[gnu::always_inline]] inline void prefetch(const void* start, std::size_t bytes) {
  constexpr std::size_t kLine = 64;
  const auto* at = static_cast<const std::byte*>(start);
  for (; bytes >= 4 * kLine; bytes -= 4 * kLine, at += 4 * kLine) {
    __builtin_prefetch(at);
    __builtin_prefetch(at + kLine);
    __builtin_prefetch(at + 2 * kLine);
    __builtin_prefetch(at + 3 * kLine);
  }
#pragma GCC unroll 4
  for (std::size_t done = 0; done < bytes; done += kLine) __builtin_prefetch(at + done);
}

}  // namespace peerlane::gpu
