#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "models/nvme/prp_walk.hpp"

namespace peerlane::models {

/// Finds a command's data from its scatter gather list: Data Block, Segment and Last Segment
/// descriptors, at any byte alignment.
class SglWalk {
 public:
  using Piece = PrpWalk::Piece;
  using Status = nvme::Status;

  /// `bytes` is not zero.
  Status start(const nvme::Command& command, std::uint64_t bytes) {
    blocks_.clear();
    bytes_ = bytes;
    found_ = 0;
    list_ = {};
    last_segment_ = false;
    descriptors_ = 0;
    return add({command.prp1,
                static_cast<std::uint32_t>(raw(command.prp2)),
                {},
                static_cast<nvme::SglType>(raw(command.prp2) >> 56)},
               true);
  }

  [[nodiscard]] bool complete() const { return list_.bytes == 0; }
  /// The descriptors to read next.
  [[nodiscard]] Piece next_list() const {
    return {list_.address, std::min(list_.bytes, nvme::kPageSize)};
  }

  Status add_list(std::span<const std::byte> entries) {
    for (std::size_t at = 0; at < entries.size(); at += sizeof(nvme::SglDescriptor)) {
      nvme::SglDescriptor descriptor;
      std::memcpy(&descriptor, &entries[at], sizeof(descriptor));
      list_ = {list_.address + sizeof(descriptor), list_.bytes - kDescriptor};
      if (const Status status = add(descriptor, complete()); status != Status::success)
        return status;
    }
    return Status::success;
  }

  /// The data from `offset` to the end of its block or page.
  [[nodiscard]] Piece piece_at(std::uint64_t offset) const {
    const Block& block = *std::partition_point(blocks_.begin(), blocks_.end(),
                                               [&](const Block& one) { return one.end <= offset; });
    const BusAddress address = BusAddress{raw(block.end_address) - (block.end - offset)};
    return {address, static_cast<std::uint32_t>(std::min(
                         block.end - offset, nvme::kPageSize - raw(address) % nvme::kPageSize))};
  }

 private:
  static constexpr std::uint32_t kDescriptor = sizeof(nvme::SglDescriptor);
  /// So that a list which leads back into itself ends.
  static constexpr std::uint32_t kMostDescriptors = 1U << 16;

  struct Block {
    std::uint64_t end;  ///< Within the command's data.
    BusAddress end_address;
  };

  Status add(const nvme::SglDescriptor& descriptor, bool ends_segment) {
    using enum nvme::SglType;
    if (++descriptors_ > kMostDescriptors) return Status::invalid_sgl_count;
    if (descriptor.type == data_block) {
      found_ += descriptor.length;
      blocks_.push_back({found_, descriptor.address + descriptor.length});
      return ends_segment && found_ != bytes_ ? Status::data_sgl_length_invalid : Status::success;
    }
    if (descriptor.type != segment && descriptor.type != last_segment)
      return Status::sgl_type_invalid;
    if (!ends_segment) return Status::invalid_sgl_count;
    if (last_segment_ || descriptor.length == 0 || descriptor.length % kDescriptor != 0)
      return Status::invalid_sgl_segment;
    last_segment_ = descriptor.type == last_segment;
    list_ = {descriptor.address, descriptor.length};
    return Status::success;
  }

  std::vector<Block> blocks_;
  Piece list_{};  ///< What is left of the segment.
  std::uint64_t bytes_ = 0;
  std::uint64_t found_ = 0;
  std::uint32_t descriptors_ = 0;
  bool last_segment_ = false;
};

}  // namespace peerlane::models
