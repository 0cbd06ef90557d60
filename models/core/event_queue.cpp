#include "models/core/event_queue.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "drivers/errors.hpp"

namespace peerlane::models {
namespace {

/// How many events before its turn one is fetched.
constexpr std::size_t kFetchLead = 6;

template <class Event>
__uint128_t order_of(const Event* event) {
  return static_cast<__uint128_t>(event->time.count()) << 64 | event->rank;
}

constexpr auto kRunsLater = [](const auto* a, const auto* b) { return order_of(a) > order_of(b); };

template <class Event>
void heap_push(std::vector<Event*>& heap, Event* event) {
  heap.push_back(event);
  std::push_heap(heap.begin(), heap.end(), kRunsLater);
}

template <class Event>
Event* heap_pop(std::vector<Event*>& heap) {
  Event* event = heap.front();
  std::pop_heap(heap.begin(), heap.end(), kRunsLater);
  heap.pop_back();
  return event;
}

}  // namespace

[[gnu::always_inline]] inline void EventQueue::fetch_ahead(const Event& event) {
  const auto argument = reinterpret_cast<std::uintptr_t>(event.argument);
  const auto more = event.more == nullptr ? argument : reinterpret_cast<std::uintptr_t>(event.more);
#pragma GCC unroll 3
  for (std::uintptr_t offset = 0; offset <= 128; offset += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(argument + offset));
    __builtin_prefetch(reinterpret_cast<const void*>(more + offset));
  }
}

[[gnu::noinline]] void EventQueue::sort_and_fetch() {
  const auto later = [](const Sorted& a, const Sorted& b) { return a.key > b.key; };
#ifdef __SANITIZE_ADDRESS__
  // This may run on a fiber, whose stack is too small for std::sort's recursion with red zones.
  std::partial_sort(sorted_.begin(), sorted_.end(), sorted_.end(), later);
#else
  std::sort(sorted_.begin(), sorted_.end(), later);
#endif
  // With few events at a time, what they use is in the caches.
  if (sorted_.size() < kFetchLead) return;
  for (std::size_t i = 1; i <= std::min(sorted_.size(), kFetchLead + 1); ++i)
    fetch_ahead(*sorted_[sorted_.size() - i].event);
}

[[gnu::noinline]] void EventQueue::push_near(Event* event) {
  if (first_ == nullptr) {
    first_ = event;
  } else {
    ++near_count_;
    heap_push(late_, kRunsLater(event, first_) ? event : std::exchange(first_, event));
  }
}

[[gnu::noinline]] EventQueue::Event* EventQueue::pop_near() {
  // A launch makes many events due at once.
  if (late_.size() > 64 + sorted_.size()) [[unlikely]] {
    for (Event* event : late_) sorted_.push_back({order_of(event), event});
    late_.clear();
    sort_and_fetch();
  }
  --near_count_;
  if (!late_.empty() && (sorted_.empty() || order_of(late_.front()) < sorted_.back().key))
    return heap_pop(late_);
  Event* event = sorted_.back().event;
  sorted_.pop_back();
  if (sorted_.size() >= 3 * kFetchLead)
    __builtin_prefetch(sorted_[sorted_.size() - 3 * kFetchLead].event);
  if (sorted_.size() >= kFetchLead) fetch_ahead(*sorted_[sorted_.size() - kFetchLead].event);
  return event;
}

[[gnu::noinline]] void EventQueue::push_beyond(Event* event) {
  const std::int64_t slot = slot_of(event->time);
  const std::int64_t era = slot >> kEraShift;
  if (era - (cursor_ >> kEraShift) >= kEras) {
    next_beyond_ = std::min(next_beyond_, slot);
    return heap_push(far_, event);
  }
  next_beyond_ = std::min(next_beyond_, era << kEraShift);
  event->next = std::exchange(eras_[era % kEras], event);
  occupied_eras_ |= std::uint64_t{1} << era % kEras;
}

void EventQueue::add_spare(Time time) {
  if (time < now_) throw std::logic_error("an event was scheduled in the past");
  spares_ = new (storage_.allocate(sizeof(Event))) Event{};
}

/// Some era is occupied.
std::int64_t EventQueue::next_era() const {
  const std::int64_t current = cursor_ >> kEraShift;
  return current + std::countr_zero(std::rotr(occupied_eras_, static_cast<int>(current % kEras)));
}

/// Moves the cursor up to `next_beyond_`, before which nothing is due, and files what begins there.
void EventQueue::bring_closer() {
  cursor_ = next_beyond_ - 1;
  while (!far_.empty() && slot_of(far_.front()->time) == next_beyond_)
    file(heap_pop(far_), next_beyond_);
  if (occupied_eras_ != 0 && next_era() << kEraShift == next_beyond_) {
    const std::int64_t index = next_era() % kEras;
    occupied_eras_ &= ~(std::uint64_t{1} << index);
    for (Event* event = std::exchange(eras_[index], nullptr); event != nullptr;) {
      const std::int64_t slot = slot_of(event->time);
      __builtin_prefetch(event->earlier);
      fetch_ahead(*event);
      file(std::exchange(event, event->next), slot);
    }
  }
  next_beyond_ = std::min(far_.empty() ? kNoSlot : slot_of(far_.front()->time),
                          occupied_eras_ == 0 ? kNoSlot : next_era() << kEraShift);
}

[[gnu::noinline]] void EventQueue::sort_near() {
  for (Event* event = first_; event != nullptr; event = event->next) {
    __builtin_prefetch(event->earlier);
    Sorted& entry = sorted_.emplace_back();
    entry.key = order_of(event);
    entry.event = event;
  }
  sort_and_fetch();
  first_ = sorted_.back().event;
  sorted_.pop_back();
  near_count_ = sorted_.size();
}

[[gnu::noinline]] void EventQueue::refill_from_beyond(Time limit) {
  std::int64_t slot = next_wheel_slot();
  for (; next_beyond_ <= std::min(slot, slot_of(limit)); slot = next_wheel_slot()) bring_closer();
  if (slot <= slot_of(limit)) return take_slot(slot);
  if (limit != kNever) cursor_ = std::max(cursor_, slot_of(limit));
}

Time EventQueue::next() const {
  if (first_ != nullptr) return first_->time;
  Time earliest = far_.empty() ? kNever : far_.front()->time;
  const auto look_through = [&](const Event* event) {
    for (; event != nullptr; event = event->next) earliest = std::min(earliest, event->time);
  };
  const std::int64_t slot = next_wheel_slot();
  if (slot != kNoSlot) look_through(wheel_[slot & (kSlots - 1)]);
  if (next_beyond_ <= slot && occupied_eras_ != 0) look_through(eras_[next_era() % kEras]);
  return earliest;
}

[[gnu::flatten]] bool EventQueue::run(Time limit, std::int64_t budget) {
  limit_ = limit;
  for (budget_ = budget; budget_ > 0; --budget_) {
    if (first_ == nullptr) refill(limit);
    Event* event = first_;
    if (event == nullptr || event->time > limit) {
      if (limit != kNever) now_ = std::max(now_, limit);
      return true;
    }
    if (event->time > kLongestRun) throw InputError("the run would last over 100 simulated days");
    begin(event);
    event->handler(event->object, event->argument);
  }
  return false;
}

}  // namespace peerlane::models
