#include "models/core/event_queue.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "drivers/errors.hpp"

namespace peerlane::models {
namespace {

constexpr std::int64_t kNoSlot = INT64_MAX;

constexpr auto kRunsLater = [](const auto& a, const auto& b) {
  return a.time != b.time ? a.time > b.time : a.rank > b.rank;
};

template <class Event>
void heap_push(std::vector<Event>& heap, const Event& event) {
  heap.push_back(event);
  if (heap.size() > 1) std::push_heap(heap.begin(), heap.end(), kRunsLater);
}

template <class Event>
Event heap_pop(std::vector<Event>& heap) {
  std::pop_heap(heap.begin(), heap.end(), kRunsLater);
  const Event event = heap.back();
  heap.pop_back();
  return event;
}

}  // namespace

EventQueue::EventQueue() : nodes_(1) {}

void EventQueue::push(Time time, std::uint64_t rank, Handler handler, void* object,
                      void* argument) {
  if (time < now_) throw std::logic_error("an event was scheduled in the past");
  const Event event{time, rank, handler, object, argument};
  const std::int64_t slot = slot_of(time);
  if (slot <= cursor_) return heap_push(near_, event);
  if (slot - cursor_ >= kSlots) return heap_push(far_, event);

  if (free_node_ == 0) {
    free_node_ = nodes_.size();
    nodes_.emplace_back();
  }
  const std::uint32_t node = free_node_;
  const std::uint64_t index = slot & (kSlots - 1);
  free_node_ = nodes_[node].next;
  nodes_[node] = {event, wheel_[index]};
  wheel_[index] = node;
  occupied_[index / 64] |= std::uint64_t{1} << index % 64;
  occupied_words_ |= std::uint64_t{1} << index / 64;
}

std::int64_t EventQueue::next_wheel_slot() const {
  const std::uint64_t index = cursor_ & (kSlots - 1);
  const std::uint64_t ahead = occupied_[index / 64] >> index % 64;
  if (ahead != 0) return cursor_ + std::countr_zero(ahead);
  if (occupied_words_ == 0) return kNoSlot;
  const int words =
      1 + std::countr_zero(std::rotr(occupied_words_, static_cast<int>(index / 64 + 1)));
  return (cursor_ & ~std::int64_t{63}) + 64 * words +
         std::countr_zero(occupied_[(index / 64 + words) % 64]);
}

void EventQueue::refill(Time limit) {
  const std::int64_t in_wheel = next_wheel_slot();
  const std::int64_t slot =
      far_.empty() ? in_wheel : std::min(in_wheel, slot_of(far_.front().time));
  if (slot > slot_of(limit)) {
    if (limit != kNever) cursor_ = std::max(cursor_, slot_of(limit));
    return;
  }
  cursor_ = slot;
  while (!far_.empty() && slot_of(far_.front().time) == slot) heap_push(near_, heap_pop(far_));
  if (slot != in_wheel) return;

  const std::uint64_t index = slot & (kSlots - 1);
  for (std::uint32_t node = std::exchange(wheel_[index], 0); node != 0;) {
    heap_push(near_, nodes_[node].event);
    node = std::exchange(nodes_[node].next, std::exchange(free_node_, node));
  }
  occupied_[index / 64] &= ~(std::uint64_t{1} << index % 64);
  if (occupied_[index / 64] == 0) occupied_words_ &= ~(std::uint64_t{1} << index / 64);
}

Time EventQueue::next() const {
  if (!near_.empty()) return near_.front().time;
  Time earliest = far_.empty() ? kNever : far_.front().time;
  const std::int64_t slot = next_wheel_slot();
  if (slot == kNoSlot) return earliest;
  for (std::uint32_t node = wheel_[slot & (kSlots - 1)]; node != 0; node = nodes_[node].next) {
    earliest = std::min(earliest, nodes_[node].event.time);
  }
  return earliest;
}

bool EventQueue::run(Time limit, std::int64_t budget) {
  limit_ = limit;
  for (budget_ = budget; budget_ > 0; --budget_) {
    if (near_.empty()) refill(limit);
    if (near_.empty() || near_.front().time > limit) {
      if (limit != kNever) now_ = std::max(now_, limit);
      return true;
    }
    const Event event = heap_pop(near_);
    if (event.time > kLongestRun) throw InputError("the run would last over 100 simulated days");
    now_ = event.time;
    event.handler(event.object, event.argument);
  }
  return false;
}

}  // namespace peerlane::models
