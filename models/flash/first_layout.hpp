#pragma once

#include <optional>

#include "models/flash/config.hpp"

namespace peerlane::models {

/// Where each logical page lies when a drive starts. It is computed both ways, and stores one
/// number for each superblock.
///
/// Under uniform random writes a superblock loses the same share of its pages for each one that is
/// filled after it. So in steady state their occupancies form a geometric series, whose ratio
/// follows from the pages that they must hold together.
class FirstLayout {
 public:
  FirstLayout(const FlashGeometry& geometry, FlashState state, std::uint64_t seed);

  /// How many superblocks are in use, from number 0.
  [[nodiscard]] std::uint64_t superblocks() const { return before_.size() - 1; }
  [[nodiscard]] std::uint64_t pages_in(std::uint64_t superblock) const {
    return before_[superblock + 1] - before_[superblock];
  }
  /// Whether pages lie in their own order.
  [[nodiscard]] bool ordered() const { return !shuffled_; }

  /// The drive is not empty.
  [[nodiscard]] std::uint64_t slot_of(std::uint64_t page) const;
  [[nodiscard]] std::optional<std::uint64_t> page_in(std::uint64_t slot) const;

 private:
  void spread_steadily();
  /// A bijection on the pages, or its inverse.
  template <bool Inverse>
  [[nodiscard]] std::uint64_t shuffle(std::uint64_t number) const;

  FlashGeometry geometry_;
  bool shuffled_;
  std::uint64_t seed_;
  unsigned low_bits_;
  unsigned high_bits_;
  std::vector<std::uint64_t> before_{0};  ///< How many pages the earlier superblocks hold.
  /// Where every 2^guide_shift_-th page of the shuffled order lies, in superblocks. A search starts
  /// on the line between two of them, which are few enough to stay in the caches.
  std::vector<float> guide_;
  unsigned guide_shift_ = 0;
};

}  // namespace peerlane::models
