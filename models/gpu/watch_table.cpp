#include "models/gpu/watch_table.hpp"

#include <utility>

#include "drivers/gpu/pages.hpp"

namespace peerlane::models {

using Test = gpu::Watch::Test;

WatchTable::WatchTable() : page_counts_(gpu::reserve_pages(kPageCounts * sizeof(std::uint32_t))) {}

bool WatchTable::test(const gpu::Watch& watch) {
  if (!watch.holds(read_word(watch.word, watch.size))) return false;
  if (watch.test == Test::claim) write_word(const_cast<void*>(watch.word), watch.size, 1);
  return true;
}

WatchTable::Waiter*& WatchTable::list_of(Granule& granule, const gpu::Watch& watch) {
  if (watch.test == Test::at_least) return granule.thresholds;
  if (watch.test == Test::claim)
    return granule.claims[reinterpret_cast<std::uintptr_t>(watch.word) / 4 % 2];
  return granule.others;
}

std::uint32_t& WatchTable::page_count(std::uintptr_t address) {
  return reinterpret_cast<std::uint32_t*>(
      page_counts_.get())[(address >> kPageShift) % kPageCounts];
}

void WatchTable::add(Waiter& waiter) {
  const auto address = reinterpret_cast<std::uintptr_t>(waiter.watch.word);
  Granule*& granule = granules_[address >> kGranuleShift];
  if (granule == nullptr) {
    granule = &pool_.take();
    ++page_count(address);
    ++granule_count(address);
  }
  ++granule->waiters;
  waiter.granule_ = granule;

  Waiter*& first = list_of(*granule, waiter.watch);
  if (first == nullptr) {
    first = waiter.before_ = waiter.after_ = &waiter;
    return;
  }
  const bool sorted = waiter.watch.test == Test::at_least;
  const bool leads =
      waiter.watch.test == Test::claim || (sorted && waiter.watch.value < first->watch.value);
  Waiter* before = first->before_;
  while (sorted && !leads && before->watch.value > waiter.watch.value) before = before->before_;
  waiter.before_ = before;
  waiter.after_ = before->after_;
  before->after_ = waiter.after_->before_ = &waiter;
  if (leads) first = &waiter;
}

void WatchTable::remove(Waiter& waiter) {
  Granule* granule = std::exchange(waiter.granule_, nullptr);
  if (granule == nullptr) return;
  Waiter*& first = list_of(*granule, waiter.watch);
  if (first == &waiter) first = waiter.after_ == &waiter ? nullptr : waiter.after_;
  waiter.before_->after_ = waiter.after_;
  waiter.after_->before_ = waiter.before_;
  if (--granule->waiters != 0) return;
  const auto address = reinterpret_cast<std::uintptr_t>(waiter.watch.word);
  granules_.erase(address >> kGranuleShift);
  --page_count(address);
  --granule_count(address);
  pool_.give_back(*granule);
}

void WatchTable::wake_within(const void* start, std::size_t bytes) {
  const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(start) + bytes;
  for (std::uintptr_t at = align_down(end - bytes, 1U << kGranuleShift); at < end;) {
    if (page_count(at) == 0) {
      at = align_up(at + 1, 1U << kPageShift);
      continue;
    }
    if (granule_count(at) != 0) {
      if (const auto found = granules_.find(at >> kGranuleShift); found != granules_.end())
        wake(*found->second);
    }
    at += 1U << kGranuleShift;
  }
}

void WatchTable::wake(Granule& granule) {
  // Waking one waiter may remove others, but adds none, so the granule is not reused meanwhile.
  const auto wake_if_satisfied = [&](Waiter* waiter) {
    if (waiter == nullptr || waiter->granule_ == nullptr || !test(waiter->watch)) return false;
    remove(*waiter);
    waiter->satisfied();
    return true;
  };
  while (wake_if_satisfied(granule.thresholds)) {
  }
  candidates_.clear();
  for (Waiter* waiter = granule.others; waiter != nullptr;) {
    candidates_.push_back(waiter);
    waiter = waiter->after_ == granule.others ? nullptr : waiter->after_;
  }
  for (Waiter* waiter : candidates_) wake_if_satisfied(waiter);
  wake_if_satisfied(granule.claims[0]);
  wake_if_satisfied(granule.claims[1]);
}

}  // namespace peerlane::models
