#include "models/core/event_queue.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "drivers/errors.hpp"

namespace peerlane::models {
namespace {

constexpr std::int64_t kNoSlot = INT64_MAX;

constexpr auto kRunsLater = [](const auto* a, const auto* b) {
  return a->time != b->time ? a->time > b->time : a->rank > b->rank;
};

// Out of line, so that the common paths, which need no heap, stay short.
template <class Event>
[[gnu::noinline]] void heap_push(std::vector<Event*>& heap, Event* event) {
  heap.push_back(event);
  std::push_heap(heap.begin(), heap.end(), kRunsLater);
}

template <class Event>
[[gnu::noinline]] Event* heap_pop(std::vector<Event*>& heap) {
  Event* event = heap.front();
  std::pop_heap(heap.begin(), heap.end(), kRunsLater);
  heap.pop_back();
  return event;
}

}  // namespace

inline void EventQueue::push_near(Event* event) {
  if (first_ == nullptr) {
    first_ = event;
  } else {
    heap_push(near_, kRunsLater(event, first_) ? event : std::exchange(first_, event));
  }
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

inline void EventQueue::file(Event* event) {
  const std::int64_t slot = slot_of(event->time);
  if (slot <= cursor_) return push_near(event);
  if (slot - cursor_ >= kSlots) return push_beyond(event);
  const std::uint64_t index = slot & (kSlots - 1);
  event->next = std::exchange(wheel_[index], event);
  occupied_[index / 64] |= std::uint64_t{1} << index % 64;
  occupied_words_ |= std::uint64_t{1} << index / 64;
}

[[gnu::noinline]] void EventQueue::push_slowly(Time time, std::uint64_t rank, Handler handler,
                                               void* object, void* argument) {
  if (time < now_) throw std::logic_error("an event was scheduled in the past");
  for (Event& event : storage_.emplace_back(256)) event.next = std::exchange(spares_, &event);
  push(time, rank, handler, object, argument);
}

// Every call out of this is its last act, so it saves no registers.
void EventQueue::push(Time time, std::uint64_t rank, Handler handler, void* object,
                      void* argument) {
  Event* event = spares_;
  if (time < now_ || event == nullptr) [[unlikely]]
    return push_slowly(time, rank, handler, object, argument);
  spares_ = event->next;
  event->time = time;
  event->rank = rank;
  event->handler = handler;
  event->object = object;
  event->argument = argument;
  file(event);
}

inline std::int64_t EventQueue::next_wheel_slot() const {
  const std::uint64_t index = cursor_ & (kSlots - 1);
  const std::uint64_t ahead = occupied_[index / 64] >> index % 64;
  if (ahead != 0) return cursor_ + std::countr_zero(ahead);
  if (occupied_words_ == 0) return kNoSlot;
  const int words =
      1 + std::countr_zero(std::rotr(occupied_words_, static_cast<int>(index / 64 + 1)));
  return (cursor_ & ~std::int64_t{63}) + 64 * words +
         std::countr_zero(occupied_[(index / 64 + words) % 64]);
}

/// Some era is occupied.
std::int64_t EventQueue::next_era() const {
  const std::int64_t current = cursor_ >> kEraShift;
  return current + std::countr_zero(std::rotr(occupied_eras_, static_cast<int>(current % kEras)));
}

/// Moves the cursor up to `next_beyond_`, before which nothing is due, and files what begins there.
void EventQueue::bring_closer() {
  cursor_ = next_beyond_ - 1;
  while (!far_.empty() && slot_of(far_.front()->time) == next_beyond_) file(heap_pop(far_));
  if (occupied_eras_ != 0 && next_era() << kEraShift == next_beyond_) {
    const std::int64_t index = next_era() % kEras;
    occupied_eras_ &= ~(std::uint64_t{1} << index);
    for (Event* event = std::exchange(eras_[index], nullptr); event != nullptr;)
      file(std::exchange(event, event->next));
  }
  next_beyond_ = std::min(far_.empty() ? kNoSlot : slot_of(far_.front()->time),
                          occupied_eras_ == 0 ? kNoSlot : next_era() << kEraShift);
}

/// Moves the cursor to `slot`, and takes its events off the wheel.
inline EventQueue::Event* EventQueue::take_slot(std::int64_t slot) {
  cursor_ = slot;
  const std::uint64_t index = slot & (kSlots - 1);
  const std::uint64_t word = occupied_[index / 64] & ~(std::uint64_t{1} << index % 64);
  occupied_[index / 64] = word;
  occupied_words_ &= ~(std::uint64_t{word == 0} << index / 64);
  return std::exchange(wheel_[index], nullptr);
}

[[gnu::noinline]] void EventQueue::sort_near(Event* events) {
  while (events != nullptr) push_near(std::exchange(events, events->next));
}

[[gnu::noinline]] void EventQueue::refill_from_beyond(Time limit) {
  std::int64_t slot = next_wheel_slot();
  for (; next_beyond_ <= std::min(slot, slot_of(limit)); slot = next_wheel_slot()) bring_closer();
  if (slot <= slot_of(limit)) return sort_near(take_slot(slot));
  if (limit != kNever) cursor_ = std::max(cursor_, slot_of(limit));
}

void EventQueue::refill(Time limit) {
  const std::int64_t slot = next_wheel_slot();
  if (slot >= next_beyond_ || slot > slot_of(limit)) [[unlikely]]
    return refill_from_beyond(limit);
  Event* event = take_slot(slot);
  if (event->next != nullptr) return sort_near(event);
  first_ = event;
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
    first_ = near_.empty() ? nullptr : heap_pop(near_);
    now_ = event->time;
    event->next = std::exchange(spares_, event);
    event->handler(event->object, event->argument);
  }
  return false;
}

}  // namespace peerlane::models
