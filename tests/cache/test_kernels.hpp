#pragma once

#include <array>

#include "drivers/cache/drive_layout.hpp"

namespace peerlane::test {

/// The example of docs/bam.md.
struct Gather {
  cache::DriveView storage;
  cache::Extent<float> table;
  cache::Extent<float> sums;
  const std::uint64_t* rows;
  std::uint64_t row_size;
};

/// Each thread follows the same steps, on an array of words.
struct Script {
  enum class Call : std::uint8_t {
    end,
    get,         ///< Adds the word to the thread's sum.
    set,         ///< To the thread's index plus `value`.
    increment,   ///< Atomically, through a handle.
    hold,        ///< Keeps the line pinned for reading until the thread ends,
    hold_dirty,  ///< or for writing.
    prefetch,
    flush,
    sleep,  ///< For `value` nanoseconds.
  };
  struct Step {
    Call call;
    std::uint64_t index;  ///< For thread t it is index + t * stride.
    std::uint64_t stride;
    std::uint64_t value;
  };
  struct Outcome {
    std::uint64_t sum;
    cache::Status status;  ///< The first failure.
    Nanoseconds took;
  };
  /// Stands in for the drives.
  struct Memory {
    std::byte* bytes;
    std::uint64_t bad_reads;  ///< So many fail, before any succeeds.
    std::uint64_t bad_writes;
    std::uint64_t bad_flushes;
    std::uint64_t flushes;
  };

  cache::DriveView storage;
  cache::Extent<std::uint64_t> words;
  std::array<Step, 8> steps;
  std::uint32_t rounds;
  Outcome* outcomes;
  Memory* memory;  ///< When set, it is the store, and the policy is Fifo.
};

}  // namespace peerlane::test
