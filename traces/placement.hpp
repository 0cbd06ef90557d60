#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "traces/trace.hpp"

namespace peerlane::traces {

class Spool;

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
  [[nodiscard]] bool compacted() const { return pieces_ != nullptr; }

 private:
  bool concatenate(const Summary& summary, std::uint64_t capacity, std::uint32_t block_size);
  void compact(const Trace& trace, std::uint64_t capacity, std::uint32_t block_size);

  std::vector<std::uint64_t> starts_;  ///< Of each volume, unless gaps were closed.
  /// Otherwise the stretches that move as one, which may be as many as the requests. Each is kept
  /// as a request with its volume and first offset, whose `length` is where it is placed.
  std::shared_ptr<const Spool> pieces_;
  std::uint64_t end_ = 0;
};

}  // namespace peerlane::traces
