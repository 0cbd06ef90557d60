#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "models/core/arena.hpp"
#include "models/core/time.hpp"

namespace peerlane::models {

/// The models' only notion of time. SystemC runs it in simulation, and the wall clock in `hil`.
///
/// Events run in order of time, then of rank. They cannot be cancelled: a handler checks whether
/// it is still wanted.
///
/// Where events are dense or far off, it fetches their arguments into the cache ahead. An argument
/// with a member `needs_next()` names one more place to fetch.
class EventQueue {
 public:
  /// Ranks from here up run after all of an instant's events that were scheduled by `at`.
  static constexpr std::uint64_t kLateRank = std::uint64_t{1} << 63;
  static constexpr std::uint64_t kLastRank = ~std::uint64_t{0};

  EventQueue() = default;
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;

  [[nodiscard]] Time now() const { return now_; }

  /// Calls `(object.*Method)()` at `time`, after the events that this scheduled earlier.
  template <auto Method, class T>
  void at(Time time, T& object) {
    push(time, sequence_++, &call<Method, T, void>, &object, &object, nullptr);
  }
  /// The same for `(object.*Method)(argument)`.
  template <auto Method, class T, class Argument>
  void at(Time time, T& object, Argument& argument) {
    at_rank<Method>(time, sequence_++, object, argument);
  }
  template <auto Method, class T, class Argument>
  void at_rank(Time time, std::uint64_t rank, T& object, Argument& argument) {
    const void* more = nullptr;
    if constexpr (requires { argument.needs_next(); }) more = argument.needs_next();
    push(time, rank, &call<Method, T, Argument>, &object, &argument, more);
  }

  /// The time of the earliest event, or kNever.
  [[nodiscard]] Time next() const;

  /// Runs the events up to and including `limit`, which the clock then shows unless it is kNever.
  /// Returns false when `stop` was called or `budget` events have run.
  bool run(Time limit, std::int64_t budget = INT64_MAX);
  /// Ends `run` after the current event.
  void stop() { budget_ = 0; }

  /// Moves the clock forward to `time`, before which no event is due.
  void catch_up(Time time) { now_ = std::max(now_, time); }

  /// For a handler that would schedule itself at `time`: moves the clock there if nothing else
  /// comes first, and says whether it did.
  bool skip_to(Time time) {
    if (time > limit_ || budget_ <= 0) return false;
    if (first_ == nullptr) refill(time);
    if (first_ != nullptr && first_->time <= time) return false;
    --budget_;
    now_ = time;
    return true;
  }

  /// For a handler that is about to return: if the next event calls `Method` on the same object,
  /// begins that event and returns its argument, for the handler to carry out.
  template <auto Method, class Argument, class T>
  Argument* take_next(T& object) {
    if (budget_ <= 1) return nullptr;
    if (first_ == nullptr) refill(limit_);
    Event* event = first_;
    if (event == nullptr || event->handler != &call<Method, T, Argument> ||
        event->object != &object || event->time > std::min<Time>(limit_, kLongestRun))
      return nullptr;
    --budget_;
    begin(event);
    return static_cast<Argument*>(event->argument);
  }

 private:
  using Handler = void (*)(void* object, void* argument);

  struct alignas(64) Event {
    Time time;
    std::uint64_t rank;
    Handler handler;
    void* object;
    void* argument;
    const void* more;  ///< To fetch ahead. It may be null, or freed.
    Event* next;       ///< In its slot of the wheel, or among the spares.
    Event* earlier;    ///< Scheduled a few events before it: in a burst, further down its list.
  };
  struct Sorted {
    __uint128_t key;
    Event* event;
  };

  static constexpr unsigned kSlotShift = 13;  ///< A slot of the wheel spans about 8 ns.
  static constexpr std::int64_t kSlots = 64 * 64;
  static constexpr unsigned kEraShift = 11;  ///< An era spans half the wheel.
  static constexpr std::int64_t kEras = 64;
  static constexpr std::int64_t kNoSlot = INT64_MAX;

  template <auto Method, class T, class Argument>
  static void call(void* object, [[maybe_unused]] void* argument) {
    if constexpr (std::is_void_v<Argument>) {
      (static_cast<T*>(object)->*Method)();
    } else {
      (static_cast<T*>(object)->*Method)(*static_cast<Argument*>(argument));
    }
  }

  static std::int64_t slot_of(Time time) { return time.count() >> kSlotShift; }
  void push(Time time, std::uint64_t rank, Handler handler, void* object, void* argument,
            const void* more) {
    if (time < now_ || spares_ == nullptr) [[unlikely]]
      add_spare(time);
    Event* event = std::exchange(spares_, spares_->next);
    event->time = time;
    event->rank = rank;
    event->handler = handler;
    event->object = object;
    event->argument = argument;
    event->more = more;
    event->earlier = std::exchange(recent_[pushed_++ % recent_.size()], event);
    file(event, slot_of(time));
  }
  /// Throws when `time` is past.
  void add_spare(Time time);

  void file(Event* event, std::int64_t slot) {
    if (static_cast<std::uint64_t>(slot - cursor_ - 1) >= kSlots - 1) [[unlikely]]
      return slot <= cursor_ ? push_near(event) : push_beyond(event);
    const std::uint64_t index = slot & (kSlots - 1);
    event->next = std::exchange(wheel_[index], event);
    occupied_[index / 64] |= std::uint64_t{1} << index % 64;
    occupied_words_ |= std::uint64_t{1} << index / 64;
  }
  void push_near(Event* event);
  void push_beyond(Event* event);
  [[nodiscard]] std::int64_t next_era() const;
  void bring_closer();

  [[nodiscard]] std::int64_t next_wheel_slot() const {
    const std::uint64_t index = cursor_ & (kSlots - 1);
    const std::uint64_t ahead = occupied_[index / 64] >> index % 64;
    if (ahead != 0) return cursor_ + std::countr_zero(ahead);
    if (occupied_words_ == 0) return kNoSlot;
    const int words =
        1 + std::countr_zero(std::rotr(occupied_words_, static_cast<int>(index / 64 + 1)));
    return (cursor_ & ~std::int64_t{63}) + std::int64_t{64} * words +
           std::countr_zero(occupied_[(index / 64 + words) % 64]);
  }

  /// Moves the cursor to `slot`, and takes its events off the wheel.
  void take_slot(std::int64_t slot) {
    cursor_ = slot;
    const std::uint64_t index = slot & (kSlots - 1);
    const std::uint64_t word = occupied_[index / 64] & ~(std::uint64_t{1} << index % 64);
    occupied_[index / 64] = word;
    occupied_words_ &= ~(std::uint64_t{word == 0} << index / 64);
    first_ = std::exchange(wheel_[index], nullptr);
    if (first_->next != nullptr) sort_near();
  }
  /// Orders the list that `first_` leads.
  void sort_near();
  void sort_and_fetch();

  /// Finds `first_`, if an event is due by the slot of `limit`.
  void refill(Time limit) {
    const std::int64_t slot = next_wheel_slot();
    if (std::min(slot, slot_of(limit)) >= next_beyond_) [[unlikely]]
      return refill_from_beyond(limit);
    if (slot <= slot_of(limit)) return take_slot(slot);
    if (limit != kNever) cursor_ = std::max(cursor_, slot_of(limit));
  }
  void refill_from_beyond(Time limit);

  /// Takes `first_`, whose fields stay as they are until the next event is scheduled.
  void begin(Event* first) {
    first_ = near_count_ == 0 ? nullptr : pop_near();
    now_ = first->time;
    first->next = std::exchange(spares_, first);
  }
  Event* pop_near();
  static void fetch_ahead(const Event& event);

  // `first_`, `sorted_` and the heap `late_` hold every event up to the slot `cursor_`. Later ones
  // wait unsorted in a wheel of slots, those beyond it in a wheel of eras, and the rest in the heap
  // `far_`.
  Time now_{};
  Time limit_{};
  std::int64_t budget_ = 0;
  std::uint64_t sequence_ = 0;
  Event* first_ = nullptr;      ///< Null only when the other two are empty too.
  std::size_t near_count_ = 0;  ///< In those two.
  Event* spares_ = nullptr;
  std::int64_t cursor_ = 0;
  std::int64_t next_beyond_ = kNoSlot;  ///< The first slot that `eras_` or `far_` may hold.
  std::uint64_t occupied_words_ = 0;
  std::uint64_t occupied_eras_ = 0;
  std::vector<Sorted> sorted_;  ///< What the slot held when it was taken, the earliest last.
  std::vector<Event*> late_;
  std::vector<Event*> far_;
  Arena storage_;
  std::uint64_t pushed_ = 0;
  std::array<Event*, 16> recent_{};  ///< The latest to be scheduled.
  std::array<Event*, kSlots> wheel_{};
  std::array<std::uint64_t, kSlots / 64> occupied_{};
  std::array<Event*, kEras> eras_{};
};

}  // namespace peerlane::models
