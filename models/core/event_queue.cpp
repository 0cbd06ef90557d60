#include "models/core/event_queue.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "drivers/errors.hpp"

namespace peerlane::models {
namespace {

constexpr auto kRunsLater = [](const auto* a, const auto* b) {
  return a->time != b->time ? a->time > b->time : a->rank > b->rank;
};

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

[[gnu::noinline]] void EventQueue::push_near(Event* event) {
  if (first_ == nullptr) {
    first_ = event;
  } else {
    heap_push(near_, kRunsLater(event, first_) ? event : std::exchange(first_, event));
  }
}

[[gnu::noinline]] EventQueue::Event* EventQueue::pop_near() {
  return heap_pop(near_);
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

void EventQueue::add_spares(Time time) {
  if (time < now_) throw std::logic_error("an event was scheduled in the past");
  for (Event& event : storage_.emplace_back(256)) event.next = std::exchange(spares_, &event);
}

/// Some era is occupied.
std::int64_t EventQueue::next_era() const {
  const std::int64_t current = cursor_ >> kEraShift;
  return current + std::countr_zero(std::rotr(occupied_eras_, static_cast<int>(current % kEras)));
}

/// Moves the cursor up to `next_beyond_`, before which nothing is due, and files what begins there.
void EventQueue::bring_closer() {
  cursor_ = next_beyond_ - 1;
  while (!far_.empty() && slot_of(far_.front()->time) == next_beyond_) file(heap_pop(far_), next_beyond_);
  if (occupied_eras_ != 0 && next_era() << kEraShift == next_beyond_) {
    const std::int64_t index = next_era() % kEras;
    occupied_eras_ &= ~(std::uint64_t{1} << index);
    for (Event* event = std::exchange(eras_[index], nullptr); event != nullptr;) {
      const std::int64_t slot = slot_of(event->time);
      file(std::exchange(event, event->next), slot);
    }
  }
  next_beyond_ = std::min(far_.empty() ? kNoSlot : slot_of(far_.front()->time),
                          occupied_eras_ == 0 ? kNoSlot : next_era() << kEraShift);
}

[[gnu::noinline]] void EventQueue::sort_near() {
  for (Event* event = first_->next; event != nullptr;) push_near(std::exchange(event, event->next));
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
