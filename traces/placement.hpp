#pragma once

#include <cstdint>
#include <vector>

#include "traces/trace.hpp"

namespace peerlane::traces {

/// Lays a trace's volumes out in one address space of limited capacity. No two addresses alias,
/// each volume keeps its order, a request stays contiguous, and offsets keep their alignment.
class Placement {
 public:
  /// `block_size` is a power of two. Throws TraceError when the touched blocks exceed `capacity`.
  Placement(const Trace& trace, std::uint64_t capacity, std::uint32_t block_size);

  /// Where `request` starts. Zero for one that touches no byte.
  [[nodiscard]] std::uint64_t offset_of(const Request& request) const;
  /// One past the highest placed block, in bytes.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  /// Whether untouched gaps were closed to make the trace fit.
  [[nodiscard]] bool compacted() const { return compacted_; }

 private:
  /// A stretch of a volume, from `start` up to the volume's next piece, that moves as one.
  struct Piece {
    std::uint64_t start;
    std::uint64_t placed;
  };

  bool concatenate(const Summary& summary, std::uint64_t capacity, std::uint32_t block_size);
  void compact(const Trace& trace, std::uint64_t capacity, std::uint32_t block_size);

  std::vector<std::vector<Piece>> pieces_;  ///< Of each volume, in order.
  std::uint64_t end_ = 0;
  bool compacted_ = false;
};

}  // namespace peerlane::traces
