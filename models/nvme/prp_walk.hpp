#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "drivers/gpu/arithmetic.hpp"
#include "drivers/nvme/wire.hpp"

namespace peerlane::models {

/// Finds the pages of a command's data, from its PRP entries and the lists that they point to.
class PrpWalk {
 public:
  struct Piece {
    BusAddress address;
    std::uint32_t bytes;
  };

  /// `bytes` is not zero. This and `add_list` return false on a misaligned entry.
  bool start(const nvme::Command& command, std::uint64_t bytes) {
    bytes_ = bytes;
    skipped_ = raw(command.prp1) % kPage;
    needed_ = divide_up(skipped_ + bytes, kPage);
    first_ = command.prp1;
    if (needed_ == 1) return skipped_ % 4 == 0;
    pages_.assign(1, first_);
    list_ = command.prp2;
    if (needed_ == 2) pages_.push_back(command.prp2);
    return skipped_ % 4 == 0 && raw(command.prp2) % (needed_ == 2 ? kPage : kEntry) == 0;
  }

  /// Takes the pages from a walk that was done elsewhere.
  void assign(std::span<const Piece> pieces, std::uint64_t bytes) {
    bytes_ = bytes;
    skipped_ = pieces.size() > 1 ? kPage - pieces.front().bytes : 0;
    needed_ = pieces.size();
    pages_.clear();
    for (const Piece& piece : pieces) pages_.push_back(piece.address);
    if (!pieces.empty()) first_ = pieces.front().address;
  }

  [[nodiscard]] bool complete() const { return needed_ == 1 || pages_.size() == needed_; }

  /// The entries to read next.
  [[nodiscard]] Piece next_list() const {
    return {list_, static_cast<std::uint32_t>(
                       std::min((needed_ - pages_.size()) * kEntry, kPage - raw(list_) % kPage))};
  }

  bool add_list(std::span<const std::byte> entries) {
    const std::size_t before = pages_.size();
    pages_.resize(before + entries.size() / kEntry);
    std::memcpy(&pages_[before], entries.data(), entries.size());
    const bool aligned = std::all_of(&pages_[before], pages_.data() + pages_.size(),
                                     [](BusAddress page) { return raw(page) % kPage == 0; });
    if (!complete()) {
      // The last entry of a page that cannot hold the rest points to the next list.
      list_ = pages_.back();
      pages_.pop_back();
    }
    return aligned;
  }

  /// The data from `offset` to the end of its page.
  [[nodiscard]] Piece piece_at(std::uint64_t offset) const {
    const std::uint64_t position = skipped_ + offset;
    return {position < kPage ? first_ : pages_[position / kPage],
            static_cast<std::uint32_t>(std::min(bytes_ - offset, kPage - position % kPage))};
  }

 private:
  static constexpr std::uint64_t kPage = nvme::kPageSize;
  static constexpr std::uint64_t kEntry = sizeof(BusAddress);

  BusAddress first_{};
  std::uint64_t bytes_ = 0;
  std::uint64_t skipped_ = 0;  ///< Of the first page.
  std::uint64_t needed_ = 0;
  BusAddress list_{};
  std::vector<BusAddress> pages_;  ///< All of them, where there are several.
};

}  // namespace peerlane::models
