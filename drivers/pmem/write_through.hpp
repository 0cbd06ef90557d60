#pragma once

// How a real CPU makes its stores durable.

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace peerlane::pmem {

/// Stores that leave no dirty line in a cache, so that one fence makes them durable.
inline void write_through(std::byte* to, const std::byte* from, std::uint64_t bytes) {
  for (std::uint64_t at = 0; at < bytes;) {
    std::byte* const target = to + at;
    long long word = 0;
    const bool whole =
        reinterpret_cast<std::uintptr_t>(target) % sizeof(word) == 0 && bytes - at >= sizeof(word);
    if (whole) std::memcpy(&word, from + at, sizeof(word));
    if (!whole) *target = from[at];
#if defined(__x86_64__)
    whole ? _mm_stream_si64(reinterpret_cast<long long*>(target), word) : _mm_clflush(target);
#elif defined(__aarch64__)
    if (whole) __atomic_store_n(reinterpret_cast<long long*>(target), word, __ATOMIC_RELAXED);
    asm volatile("sys #3, c7, c12, #1, %0" ::"r"(target) : "memory");  // DC CVAP
#else
#error "drivers/pmem cannot write back this processor's caches."
#endif
    at += whole ? sizeof(word) : 1;
  }
}

/// Orders the earlier streaming stores and write-backs before every later access.
inline void drain_writes() {
#if defined(__x86_64__)
  _mm_mfence();
#else
  asm volatile("dsb sy" ::: "memory");
#endif
}

}  // namespace peerlane::pmem
