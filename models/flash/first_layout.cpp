#include "models/flash/first_layout.hpp"

#include <algorithm>
#include <bit>

namespace peerlane::models {

FirstLayout::FirstLayout(const FlashGeometry& geometry, FlashState state, std::uint64_t seed)
    : geometry_(geometry),
      shuffled_(state == FlashState::steady),
      seed_(seed),
      low_bits_(std::bit_width(geometry.pages) / 2),
      high_bits_(std::bit_width(geometry.pages) - low_bits_) {
  if (shuffled_) spread_steadily();
  while (state == FlashState::full && before_.back() < geometry.pages)
    before_.push_back(std::min(before_.back() + geometry.superblock, geometry.pages));
}

void FirstLayout::spread_steadily() {
  const std::uint64_t count = geometry_.superblocks - FlashGeometry::kReserve;
  const auto size = static_cast<double>(geometry_.superblock);
  double low = 0;
  double high = 1;
  for (int step = 0; step < 60; ++step) {
    const double ratio = (low + high) / 2;
    double sum = 0;
    for (std::uint64_t i = 0; i < count; ++i) sum = size + sum * ratio;
    (sum < static_cast<double>(geometry_.pages) ? low : high) = ratio;
  }
  double held = size;
  double sum = 0;
  for (std::uint64_t i = 1; i <= count; ++i, held *= high) {
    sum += held;
    const std::uint64_t wanted = i == count ? geometry_.pages : static_cast<std::uint64_t>(sum);
    before_.push_back(std::min({wanted, geometry_.pages, before_.back() + geometry_.superblock}));
  }
  guide_shift_ = std::bit_width(before_.back() / 32);
  for (std::uint64_t i = 0; i <= (before_.back() >> guide_shift_) + 1; ++i) {
    const std::uint64_t rank = std::min(i << guide_shift_, before_.back() - 1);
    const auto at = std::upper_bound(before_.begin(), before_.end(), rank) - before_.begin() - 1;
    guide_.push_back(static_cast<float>(at) +
                     static_cast<float>((i << guide_shift_) - before_[at]) /
                         static_cast<float>(pages_in(at)));
  }
}

/// A Feistel network over the next power of two, applied until the result is a page.
template <bool Inverse>
std::uint64_t FirstLayout::shuffle(std::uint64_t number) const {
  const std::uint64_t low_mask = (std::uint64_t{1} << low_bits_) - 1;
  const std::uint64_t high_mask = (std::uint64_t{1} << high_bits_) - 1;
  do {
    for (unsigned step = 0; step < 3; ++step) {
      const unsigned round = Inverse ? 2 - step : step;
      const std::uint64_t key = seed_ + round * kGolden;
      number ^= round == 1 ? mix(key + (number >> low_bits_)) & low_mask
                           : (mix(key + (number & low_mask)) & high_mask) << low_bits_;
    }
  } while (number >= geometry_.pages);
  return number;
}

std::uint64_t FirstLayout::slot_of(std::uint64_t page) const {
  if (!shuffled_) return page;
  const std::uint64_t rank = shuffle<false>(page);
  const std::uint64_t step = rank >> guide_shift_;
  const float share = static_cast<float>(rank - (step << guide_shift_)) /
                      static_cast<float>(std::uint64_t{1} << guide_shift_);
  const float guess = guide_[step] + share * (guide_[step + 1] - guide_[step]);
  std::uint64_t superblock =
      std::min<std::uint64_t>(static_cast<std::int64_t>(guess), superblocks() - 1);
  while (before_[superblock] > rank) --superblock;
  while (before_[superblock + 1] <= rank) ++superblock;
  // A superblock's pages are spread evenly over its slots.
  return superblock * geometry_.superblock +
         static_cast<std::uint64_t>(static_cast<__uint128_t>(rank - before_[superblock]) *
                                    geometry_.superblock / pages_in(superblock));
}

std::optional<std::uint64_t> FirstLayout::page_in(std::uint64_t slot) const {
  const std::uint64_t size = geometry_.superblock;
  const std::uint64_t superblock = slot / size;
  if (superblock >= superblocks()) return std::nullopt;
  if (!shuffled_) return slot < geometry_.pages ? std::optional(slot) : std::nullopt;
  const auto first_from = [&](__uint128_t within) {
    return static_cast<std::uint64_t>((within * pages_in(superblock) + size - 1) / size);
  };
  const std::uint64_t index = first_from(slot % size);
  if (index == first_from(slot % size + 1)) return std::nullopt;
  return shuffle<true>(before_[superblock] + index);
}

}  // namespace peerlane::models
