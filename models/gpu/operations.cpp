// What a thread's memory operations and waits do, and what they cost it.

#include "models/gpu/processor.hpp"

namespace peerlane::models {

using gpu::Order;
using gpu::Scope;
using gpu::Woken;
using gpu::hooks::Access;

Time Processor::load_time(const void* word, Scope scope) const {
  return scope == Scope::system && host_memory_.holds(word) ? config_.host_load : config_.load;
}

Time Processor::fence_time(Scope scope) const {
  if (scope == Scope::block) return config_.block_fence;
  return scope == Scope::device ? config_.device_fence : config_.system_fence;
}

/// How long an atomic that starts now waits for those before it on the same word.
Time Processor::atomic_delay(const void* word) {
  constexpr std::size_t kMostKept = 1 << 16;
  const Time now = events_.now();
  if (atomics_.size() >= kMostKept && atomics_.size() % kMostKept == 0) {
    for (auto at = atomics_.begin(); at != atomics_.end();)
      at = at->second <= now ? atomics_.erase(at) : std::next(at);
  }
  Time& free_at = atomics_[reinterpret_cast<std::uintptr_t>(word)];
  const Time start = std::max(now, free_at);
  free_at = start + config_.atomic_rate.time_for(1);
  return start - now;
}

/// Before a write: a release first waits for the thread's earlier accesses, as a fence does.
void Processor::begin_access(Thread& thread, const Access& access) {
  if (access.order != Order::relaxed && access.order != Order::acquire)
    thread.clock += fence_time(access.scope);
  catch_up(thread);
}

std::uint64_t Processor::load(Thread& thread, const Access& access) {
  if (thread.unmetered == 0) {
    catch_up(thread);
    thread.clock += load_time(access.word, access.scope);
  }
  return read_word(access.word, access.size);
}

void Processor::store(Thread& thread, const Access& access, std::uint64_t value) {
  if (thread.unmetered == 0) {
    begin_access(thread, access);
    thread.clock += config_.store;
  }
  write_word(access.word, access.size, value);
  watches_.written(access.word, access.size);
}

template <class Change>
std::uint64_t Processor::modify(Thread& thread, const Access& access, Change change) {
  if (thread.unmetered == 0) {
    begin_access(thread, access);
    thread.clock +=
        atomic_delay(access.word) + std::max(config_.atomic, load_time(access.word, access.scope));
  }
  const std::uint64_t old = read_word(access.word, access.size);
  write_word(access.word, access.size, change(old));
  watches_.written(access.word, access.size);
  return old;
}

void Processor::fence(Thread& thread, Order order, Scope scope) {
  if (thread.unmetered == 0 && order != Order::relaxed) thread.clock += fence_time(scope);
}

void Processor::store_register(Thread& thread, gpu::Register target, std::uint32_t value) {
  catch_up(thread);
  endpoint_.post(BusAddress{static_cast<std::uint64_t>(target)}, value);
  thread.clock += config_.register_store;
}

/// A poller sees a change half a poll later on average, and the answer takes half a load to return.
Time Processor::time_to_see(const gpu::Watch& watch) const {
  const Time load = load_time(watch.word, watch.scope);
  return watch.test == gpu::Watch::Test::claim ? load + config_.atomic : load;
}

Woken Processor::wait(Thread& thread, const gpu::Watch& first, const gpu::Watch& second,
                      const gpu::Limit& limit) {
  const bool metered = thread.unmetered == 0;
  if (metered) catch_up(thread);
  if (limit.cancel != nullptr && *limit.cancel != 0) return Woken::cancelled;
  if (WatchTable::test(first)) {
    if (metered) thread.clock += time_to_see(first);
    return Woken::first;
  }
  if (second.word != nullptr && WatchTable::test(second)) {
    if (metered) thread.clock += load_time(first.word, first.scope) + time_to_see(second);
    return Woken::second;
  }

  thread.waiters[0].watch = first;
  thread.waiters[1].watch = second;
  watches_.add(thread.waiters[0]);
  if (second.word != nullptr) watches_.add(thread.waiters[1]);
  thread.cancel = limit.cancel;
  thread.deadline = to_time(limit.deadline);
  set_alarm(thread);
  park(thread, Thread::State::watching);
  return thread.woken;
}

void Thread::Waiter::satisfied() {
  thread->processor.wake(*thread, this == thread->waiters.data() ? Woken::first : Woken::second);
}

void Processor::wake(Thread& thread, Woken why) {
  for (Thread::Waiter& waiter : thread.waiters) watches_.remove(waiter);
  thread.woken = why;
  const gpu::Watch& seen = thread.waiters[why == Woken::second ? 1 : 0].watch;
  unpark(thread, events_.now() + (thread.unmetered == 0 ? time_to_see(seen) : Time{}));
}

/// Nearly every wait ends before its deadline, so a thread keeps one alarm and moves it when it
/// rings.
void Processor::set_alarm(Thread& thread) {
  if (thread.deadline >= thread.alarm) return;
  thread.alarm = std::max(thread.deadline, events_.now());
  events_.at_rank<&Processor::ring_alarm>(thread.alarm, thread.rank + 1, *this, thread);
}

void Processor::ring_alarm(Thread& thread) {
  if (events_.now() != thread.alarm) return;
  thread.alarm = kNever;
  if (thread.state != Thread::State::watching) return;
  if (thread.deadline > events_.now()) return set_alarm(thread);
  wake(thread, Woken::timed_out);
}

void Processor::sleep_until(Thread& thread, Time time) {
  if (time <= thread.clock) return;
  if (thread.core == nullptr) {
    thread.clock = time;
    return catch_up(thread);
  }
  // The core serves others meanwhile.
  events_.at_rank<&Processor::end_sleep>(time, thread.rank, *this, thread);
  park(thread, Thread::State::synchronising);
}

void Processor::end_sleep(Thread& thread) {
  unpark(thread, events_.now());
}

void Processor::cancel_waits(const std::uint64_t* word) {
  for (const auto& thread : threads_.all()) {
    if (thread->state == Thread::State::watching && thread->cancel == word)
      wake(*thread, Woken::cancelled);
  }
}

bool Processor::recheck_waits() {
  bool any = false;
  for (const auto& thread : threads_.all()) {
    for (Thread::Waiter& waiter : thread->waiters) {
      if (thread->state != Thread::State::watching || waiter.watch.word == nullptr ||
          !WatchTable::test(waiter.watch))
        continue;
      waiter.satisfied();
      any = true;
    }
  }
  return any;
}

}  // namespace peerlane::models

namespace peerlane::gpu::hooks {
namespace {

/// The calling thread, which is now at `site`.
models::Thread& caller(Site site) {
  models::current_thread->site = site;
  return *models::current_thread;
}

}  // namespace

std::uint64_t load(const Access& access) {
  models::Thread& thread = caller(access.site);
  return thread.processor.load(thread, access);
}

void store(const Access& access, std::uint64_t value) {
  models::Thread& thread = caller(access.site);
  thread.processor.store(thread, access, value);
}

std::uint64_t update(const Access& access, Update kind, std::uint64_t operand) {
  models::Thread& thread = caller(access.site);
  return thread.processor.modify(thread, access,
                                 [&](std::uint64_t old) { return updated(old, kind, operand); });
}

std::uint64_t compare_exchange(const Access& access, std::uint64_t expected,
                               std::uint64_t desired) {
  models::Thread& thread = caller(access.site);
  return thread.processor.modify(
      thread, access, [&](std::uint64_t old) { return old == expected ? desired : old; });
}

void fence(Order order, Scope scope, Site site) {
  models::Thread& thread = caller(site);
  thread.processor.fence(thread, order, scope);
}

void store_register(Register target, std::uint32_t value, Site site) {
  models::Thread& thread = caller(site);
  thread.processor.store_register(thread, target, value);
}

Woken wait(const Watch& first, const Watch& second, const Limit& limit, Site site) {
  models::Thread& thread = caller(site);
  return thread.processor.wait(thread, first, second, limit);
}

Nanoseconds now() {
  models::Thread& thread = *models::current_thread;
  // What a thread does unmetered after it has read the clock happens at that time.
  if (thread.unmetered != 0) thread.processor.catch_up(thread);
  return std::chrono::floor<Nanoseconds>(thread.clock);
}

void sleep_until(Nanoseconds time) {
  models::Thread& thread = *models::current_thread;
  thread.processor.sleep_until(thread, models::to_time(time));
}

void wake_host() {
  models::current_thread->processor.wake_host();
}

void begin_unmetered() {
  ++models::current_thread->unmetered;
}

void end_unmetered() {
  --models::current_thread->unmetered;
}

Votes barrier(bool vote, Site site) {
  models::Thread& thread = caller(site);
  return thread.processor.barrier(thread, vote);
}

Lanes gather(std::uint32_t mask, std::uint64_t value, Site site) {
  models::Thread& thread = caller(site);
  return thread.processor.gather(thread, mask, value);
}

std::uint32_t active_lanes(Site site) {
  models::Thread& thread = caller(site);
  return thread.processor.active_lanes(thread);
}

}  // namespace peerlane::gpu::hooks
