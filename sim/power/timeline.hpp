#pragma once

#include <functional>
#include <set>

#include "models/media/durability_log.hpp"

namespace peerlane::sim {

/// Walks a history from one point to the next. At each it holds what is durable, and the pieces of
/// writes that may or may not be.
class CrashTimeline {
 public:
  using History = models::DurabilityLog::History;

  /// The part of a write within one atomic unit, or all of a wide deallocate.
  struct Piece {
    std::uint64_t offset;
    std::uint64_t length;
    std::uint64_t durable;  ///< The point.
    std::uint32_t write;
    bool wide;
  };
  /// A device, and the offset of an atomic unit.
  using Unit = std::pair<std::uint32_t, std::uint64_t>;
  /// Whether a piece, by its index, survives. The earlier ones of its unit then do too.
  using Keeps = std::function<bool(std::uint32_t piece)>;

  explicit CrashTimeline(const History& history);

  /// Moves forward to just before a point, or to the end, which is the point after the last. Of
  /// the writes since the point before, only those up to `limit` have begun.
  void advance(std::uint64_t point, models::Time limit = models::kNever);

  [[nodiscard]] const History& history() const { return history_; }
  [[nodiscard]] const Piece& piece(std::uint32_t index) const { return pieces_[index]; }
  /// The undecided pieces of each unit, in order. A wide deallocate counts as a unit.
  [[nodiscard]] std::vector<std::span<const std::uint32_t>> choices() const;
  /// The writes that have undecided pieces, in order, and how many each has.
  [[nodiscard]] const std::map<std::uint32_t, std::uint32_t>& open_writes() const { return open_; }
  /// How many states there are, or `most` if there are more.
  [[nodiscard]] std::uint64_t count_states(std::uint64_t most) const;

  void read(std::uint32_t device, std::uint64_t offset, std::span<std::byte> data,
            const Keeps& keeps) const;

 private:
  [[nodiscard]] Unit unit_of(const Piece& piece) const;
  void cut_writes();
  void keep_order();
  void open(std::uint32_t index);
  void settle(std::uint32_t index);

  const History& history_;
  std::vector<Piece> pieces_;              ///< In the order of their writes.
  std::vector<std::uint32_t> by_durable_;  ///< In the order in which they settle.
  std::uint32_t opened_ = 0;
  std::uint32_t settled_ = 0;
  std::map<std::uint32_t, std::unique_ptr<models::SparseStore>> durable_;
  std::map<Unit, std::vector<std::uint32_t>> units_;
  std::set<std::uint32_t> wide_;
  std::map<std::uint32_t, std::uint32_t> open_;
};

}  // namespace peerlane::sim
