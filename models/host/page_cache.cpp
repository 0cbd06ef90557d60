#include "models/host/page_cache.hpp"

#include <algorithm>
#include <bit>

#include "drivers/gpu/arithmetic.hpp"

namespace peerlane::models {

/// Calls `visit(key, run, pages)`, where `run` is null if none of its pages is present.
template <class Visit>
void PageCache::for_each_run(std::uint64_t file, Range range, Visit visit) {
  if (range.length == 0) return;
  const std::uint64_t end = divide_up(range.offset + range.length, kPage);
  for (std::uint64_t page = range.offset / kPage; page < end; page = align_up(page + 1, 64)) {
    const std::uint64_t count = std::min(end, align_up(page + 1, 64)) - page;
    const Key key{file, page / 64};
    const auto found = runs_.find(key);
    if (found != runs_.end()) by_age_.splice(by_age_.end(), by_age_, found->second);
    visit(key, found == runs_.end() ? nullptr : &*found->second,
          ~std::uint64_t{0} >> (64 - count) << page % 64);
  }
}

void PageCache::set(Run& run, std::uint64_t present) {
  pages_ += std::popcount(present) - std::popcount(run.present);
  run.present = present;
  if (present == 0) by_age_.erase(runs_.extract(run.key).mapped());
}

PageCache::Range PageCache::missing(std::uint64_t file, Range range) {
  Range absent;
  for_each_run(file, range, [&](const Key& key, const Run* run, std::uint64_t pages) {
    if (run != nullptr) pages &= ~run->present;
    if (pages == 0) return;
    if (absent.length == 0) absent.offset = (key.second * 64 + std::countr_zero(pages)) * kPage;
    absent.length = (key.second * 64 + std::bit_width(pages)) * kPage - absent.offset;
  });
  return absent;
}

void PageCache::insert(std::uint64_t file, Range range) {
  for_each_run(file, range, [&](const Key& key, Run* run, std::uint64_t pages) {
    if (run == nullptr) run = &*(runs_[key] = by_age_.insert(by_age_.end(), {key}));
    set(*run, run->present | pages);
    while (pages_ > capacity_) set(by_age_.front(), 0);
  });
}

void PageCache::drop(std::uint64_t file, Range range) {
  for_each_run(file, range, [&](const Key& /*key*/, Run* run, std::uint64_t pages) {
    if (run != nullptr) set(*run, run->present & ~pages);
  });
}

}  // namespace peerlane::models
