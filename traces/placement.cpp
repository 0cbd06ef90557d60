#include "traces/placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "traces/spool.hpp"
#include "traces/text.hpp"

namespace peerlane::traces {
namespace {

constexpr std::uint64_t kVolumeAlignment = std::uint64_t{1} << 20;
constexpr int kLargestExtentBits = 30;

std::uint64_t rounded_up(std::uint64_t value, std::uint64_t power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

std::uint64_t offset_in(const Request& piece, const Request& request) {
  return piece.length + (request.offset - piece.offset);
}

/// Packs the touched extents of one size, given the requests in address order.
class ExtentPacker {
 public:
  explicit ExtentPacker(int bits) : bits_(bits) {}

  /// Returns whether an untouched extent, or the start of its volume, lies before the request.
  bool add(const Request& request) {
    const std::uint64_t first = request.offset >> bits_;
    const std::uint64_t end = ((request.offset + request.length - 1) >> bits_) + 1;
    const bool gap = extents_ == 0 || request.volume != volume_ || first > end_;
    if (gap) end_ = first;
    if (end > end_) extents_ += end - end_;
    end_ = std::max(end_, end);
    volume_ = request.volume;
    return gap;
  }

  [[nodiscard]] int bits() const { return bits_; }
  [[nodiscard]] Wide bytes() const { return extents_ << bits_; }

 private:
  int bits_;
  Wide extents_ = 0;
  std::uint32_t volume_ = 0;
  std::uint64_t end_ = 0;  ///< In extents of `volume_`.
};

/// The largest extent that lets the trace fit, since it keeps the most distances as they were.
int choose_extent_bits(const Spool& sorted, std::uint64_t capacity, std::uint32_t block_size) {
  const int block_bits = std::countr_zero(block_size);
  std::vector<ExtentPacker> packers;
  for (int bits = std::max(kLargestExtentBits, block_bits); bits >= block_bits; --bits) {
    packers.emplace_back(bits);
  }
  for (const auto cursor = sorted.cursor();
       const std::optional<Request> request = cursor->next();) {
    for (ExtentPacker& packer : packers) packer.add(*request);
  }
  for (const ExtentPacker& packer : packers) {
    if (packer.bytes() <= capacity) return packer.bits();
  }
  throw TraceError(
      fmt::format("the trace's footprint is {} bytes in blocks of {}, expected at most the drives' "
                  "capacity of {} bytes; use more drives or larger ones",
                  packers.back().bytes(), block_size, capacity));
}

}  // namespace

Placement::Placement(const Trace& trace, std::uint64_t capacity, std::uint32_t block_size) {
  if (!concatenate(trace.summary(), capacity, block_size)) compact(trace, capacity, block_size);
}

bool Placement::concatenate(const Summary& summary, std::uint64_t capacity,
                            std::uint32_t block_size) {
  for (const Volume& volume : summary.volumes) {
    starts_.push_back(0);
    if (volume.end == 0) continue;
    const std::uint64_t start = rounded_up(end_, kVolumeAlignment);
    const std::uint64_t size = rounded_up(volume.end, block_size);
    if (start < end_ || Wide{start} + size > capacity) return false;
    starts_.back() = start;
    end_ = start + size;
  }
  return true;
}

void Placement::compact(const Trace& trace, std::uint64_t capacity, std::uint32_t block_size) {
  const Spool sorted = sorted_by_address(trace);
  ExtentPacker packer(choose_extent_bits(sorted, capacity, block_size));
  Spool pieces(Spool::Order::address);
  Request piece;
  end_ = 0;
  for (const auto cursor = sorted.cursor();
       const std::optional<Request> request = cursor->next();) {
    const auto packed = static_cast<std::uint64_t>(packer.bytes());
    if (packer.add(*request)) {
      const std::uint64_t start = request->offset >> packer.bits() << packer.bits();
      piece = {.offset = start, .length = packed, .volume = request->volume};
      pieces.add(piece);
    }
    end_ = std::max(end_, rounded_up(offset_in(piece, *request) + request->length, block_size));
  }
  pieces.finish();
  pieces_ = std::make_shared<Spool>(std::move(pieces));
}

std::uint64_t Placement::offset_of(const Request& request) const {
  if (request.length == 0) return 0;
  if (pieces_) return offset_in(pieces_->floor(request), request);
  return starts_[request.volume] + request.offset;
}

}  // namespace peerlane::traces
