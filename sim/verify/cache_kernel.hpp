#pragma once

#include "drivers/cache/drive_layout.hpp"

namespace peerlane::sim {

/// Tells the threads what to do with a cache, and judges what came of it. It runs outside the
/// checking build, so the checkers see none of its accesses.
class CacheOracle {
 public:
  struct Step {
    /// `hoard` pins `value` lines in a row, all at once. A `flush` makes `value` blocks durable,
    /// from block `index` on.
    enum class Kind : std::uint8_t { end, get, set, overwrite, prefetch, flush, hoard, settle };

    Kind kind = Kind::end;
    std::uint64_t index = 0;  ///< Of a word.
    std::uint64_t value = 0;
  };

  virtual ~CacheOracle() = default;
  virtual Step next(std::uint32_t thread) = 0;
  /// After a `get`, the step has the value that was read.
  virtual void judge(std::uint32_t thread, const Step& step, cache::Status status) = 0;
};

struct CacheArguments {
  static constexpr std::uint32_t kMostHoarded = 4;

  cache::DriveView storage;
  cache::Extent<std::uint64_t> words;
  CacheOracle* oracle;
};

}  // namespace peerlane::sim
