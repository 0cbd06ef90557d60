// What a thread's memory operations and waits do, and what they cost it.

#include <optional>

#include "drivers/gpu/pages.hpp"
#include "models/checks/inspector.hpp"
#include "models/gpu/processor.hpp"

namespace peerlane::models {

using gpu::Order;
using gpu::Scope;
using gpu::Woken;
using gpu::hooks::Access;

namespace {

/// Null when the thread's operations are not followed.
Inspector* inspector_of(const Thread& thread) {
  return thread.unmetered == 0 ? thread.inspector : nullptr;
}

void acquire_seen(Thread& thread, const gpu::Watch& watch) {
  if (Inspector* inspector = inspector_of(thread); inspector != nullptr && !thread.spin.parked())
    inspector->satisfied(thread, watch);
}

/// Field by field: a wide load of what was just stored in pieces waits for every earlier store.
void assign(gpu::Watch& to, const gpu::Watch& from) {
  to.word = from.word;
  to.mask = from.mask;
  to.value = from.value;
  to.size = from.size;
  to.test = from.test;
  to.scope = from.scope;
}

gpu::Watch cancellation(const std::uint64_t* word) {
  return gpu::differs(*word, 0, Scope::system);
}

}  // namespace

Time Processor::load_time(const void* word, Scope scope) const {
  return scope == Scope::system && host_memory_.holds(word) ? config_.host_load : config_.load;
}

Time Processor::fence_time(Scope scope) const {
  if (scope == Scope::block) return config_.block_fence;
  return scope == Scope::device ? config_.device_fence : config_.system_fence;
}

/// How long an atomic that starts now waits for those before it on the same word.
[[gnu::noinline]] Time Processor::atomic_delay(const void* word) {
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
  // The host's caches can fill while other events run.
  __builtin_prefetch(access.word);
  watches_.prefetch(access.word);
  catch_up(thread);
}

std::uint64_t Processor::load(Thread& thread, const Access& access) {
  if (thread.unmetered != 0) return read_word(access.word, access.size);
  __builtin_prefetch(access.word);
  catch_up(thread);
  thread.clock += load_time(access.word, access.scope);
  if (thread.inspector != nullptr) thread.inspector->atomic_read(thread, access, thread.place());
  const std::uint64_t value = read_word(access.word, access.size);
  thread.spin.saw(access.word, access.size, value, access.scope, thread.clock);
  return value;
}

void Processor::store(Thread& thread, const Access& access, std::uint64_t value) {
  if (thread.unmetered == 0) {
    begin_access(thread, access);
    thread.clock += config_.store;
    if (thread.inspector != nullptr)
      thread.inspector->atomic_write(thread, access, thread.place(), false);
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
  const std::optional<std::uint64_t> value = change(old);
  if (Inspector* inspector = inspector_of(thread)) {
    if (value) inspector->atomic_write(thread, access, thread.place(), true);
    if (!value) inspector->atomic_read(thread, access, thread.place());
  }
  if (value) write_word(access.word, access.size, *value);
  if (read_word(access.word, access.size) == old && thread.unmetered == 0) {
    thread.spin.saw(access.word, access.size, old, access.scope, thread.clock);
  } else {
    thread.spin.reset();
    watches_.written(access.word, access.size);
  }
  return old;
}

void Processor::volatile_access(Thread& thread, void* start, unsigned size, bool write,
                                const std::byte* stack) {
  if (thread.fiber.on_stack(start)) return;
  // Whole aligned words are watched.
  const unsigned watched = size == 8 ? 8 : 4;
  const void* word =
      reinterpret_cast<void*>(align_down(reinterpret_cast<std::uintptr_t>(start), 4));
  if (!write && size <= 8) thread.spin.before(thread, word, stack);
  thread.inspector->step(thread);
  catch_up(thread);
  const Access access{start, static_cast<std::uint8_t>(size), Order::relaxed, Scope::system,
                      thread.site};
  if (write) {
    thread.clock += config_.store;
    thread.spin.reset();
    thread.inspector->expect_store(thread, start, size);
    return thread.inspector->atomic_write(thread, access, thread.place(), false);
  }
  thread.clock += load_time(start, Scope::system);
  thread.inspector->atomic_read(thread, access, thread.place());
  thread.spin.saw(word, watched, read_word(word, watched), Scope::system, thread.clock);
  if (size > 8) thread.spin.reset();
}

void Processor::fence(Thread& thread, Order order, Scope scope) {
  if (thread.unmetered != 0 || order == Order::relaxed) return;
  thread.clock += fence_time(scope);
  if (thread.inspector != nullptr) thread.inspector->fence(thread, order, scope);
}

void Processor::store_register(Thread& thread, gpu::Register target, std::uint32_t value) {
  catch_up(thread);
  post_register(thread, target, value, thread.place());
  thread.clock += config_.register_store;
}

void Processor::post_register(Thread& thread, gpu::Register target, std::uint32_t value,
                              const Place& place) {
  if (context_.probe != nullptr) context_.probe->register_stored(thread, target, value, place);
  endpoint_.post(BusAddress{static_cast<std::uint64_t>(target)}, value);
}

/// A poller sees a change half a poll later on average, and the answer takes half a load to return.
Time Processor::time_to_see(const gpu::Watch& watch) const {
  const Time load = load_time(watch.word, watch.scope);
  return watch.test == gpu::Watch::Test::claim ? load + config_.atomic : load;
}

Woken Processor::wait(Thread& thread, const gpu::Watch& first, const gpu::Watch& second,
                      const gpu::Limit& limit) {
  const bool metered = thread.unmetered == 0;
  __builtin_prefetch(first.word);
  watches_.prefetch(first.word);
  if (second.word != nullptr) {
    __builtin_prefetch(second.word);
    watches_.prefetch(second.word);
  }
  if (metered) catch_up(thread);
  if (limit.cancel != nullptr && *limit.cancel != 0) {
    acquire_seen(thread, cancellation(limit.cancel));
    return Woken::cancelled;
  }
  if (WatchTable::test(first)) {
    if (metered) thread.clock += time_to_see(first);
    acquire_seen(thread, first);
    return Woken::first;
  }
  if (second.word != nullptr && WatchTable::test(second)) {
    if (metered) thread.clock += load_time(first.word, first.scope) + time_to_see(second);
    acquire_seen(thread, second);
    return Woken::second;
  }

  assign(thread.waiters[0].watch, first);
  assign(thread.waiters[1].watch, second);
  watches_.add(thread.waiters[0]);
  if (second.word != nullptr) watches_.add(thread.waiters[1]);
  thread.cancel = limit.cancel;
  thread.deadline = to_time(limit.deadline);
  set_alarm(thread);
  park(thread, Thread::State::watching);
  return thread.woken;
}

[[gnu::flatten]] void Thread::Waiter::satisfied() {
  thread->processor.wake(*thread, this == thread->waiters.data() ? Woken::first : Woken::second);
}

void Processor::wake(Thread& thread, Woken why) {
  for (Thread::Waiter& waiter : thread.waiters) watches_.remove(waiter);
  thread.woken = why;
  const gpu::Watch& seen = thread.waiters[why == Woken::second ? 1 : 0].watch;
  if (thread.inspector != nullptr && why != Woken::timed_out)
    acquire_seen(thread, why == Woken::cancelled ? cancellation(thread.cancel) : seen);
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

using models::Spin;

/// The calling thread, for the length of a hook.
class Call {
 public:
  Call() : thread(*models::current_thread), processor(thread.processor) {
    thread.in_hook = true;
    if (thread.inspector != nullptr) thread.inspector->settle();
  }
  /// An operation at `site`, which a schedule may delay.
  explicit Call(const Site& site) : Call() {
    thread.site.file = site.file;
    thread.site.line = site.line;
    if (models::Inspector* inspector = models::inspector_of(thread)) inspector->step(thread);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { thread.in_hook = false; }

  /// For an operation that a loop which only waits cannot have.
  [[nodiscard]] models::Thread& acting() const {
    thread.spin.reset();
    return thread;
  }
  [[nodiscard]] models::Thread& reading(const void* word, const std::byte* stack) const {
    if (thread.unmetered == 0) thread.spin.before(thread, word, stack);
    return thread;
  }

  models::Thread& thread;
  models::Processor& processor;
};

/// Nothing but memory has to know of the calling thread's operation.
bool unobserved() {
  return models::current_thread->unmetered != 0 && models::current_thread->inspector == nullptr;
}

[[gnu::flatten, gnu::noinline]] std::uint64_t observed_load(const Access& access) {
  const Call call(access.site);
  return call.processor.load(call.reading(access.word, Spin::stack_mark()), access);
}

[[gnu::flatten, gnu::noinline]] std::uint64_t observed_update(const Access& access, Update kind,
                                                              std::uint64_t operand) {
  const Call call(access.site);
  return call.processor.modify(call.reading(access.word, Spin::stack_mark()), access,
                               [=](std::uint64_t old) { return updated(old, kind, operand); });
}

[[gnu::flatten, gnu::noinline]] Nanoseconds settled_time() {
  const Call call;
  // What a thread does unmetered after it has read the clock happens at that time.
  if (call.thread.unmetered != 0) call.processor.catch_up(call.thread);
  return std::chrono::floor<Nanoseconds>(call.thread.clock);
}

}  // namespace

std::uint64_t load(const Access& access) {
  return unobserved() ? models::read_word(access.word, access.size) : observed_load(access);
}

[[gnu::flatten]] void store(const Access& access, std::uint64_t value) {
  const Call call(access.site);
  call.processor.store(call.acting(), access, value);
}

std::uint64_t update(const Access& access, Update kind, std::uint64_t operand) {
  if (!unobserved()) return observed_update(access, kind, operand);
  const std::uint64_t old = models::read_word(access.word, access.size);
  models::write_word(access.word, access.size, updated(old, kind, operand));
  models::current_thread->processor.watches().written(access.word, access.size);
  return old;
}

std::uint64_t compare_exchange(const Access& access, std::uint64_t expected,
                               std::uint64_t desired) {
  const Call call(access.site);
  return call.processor.modify(
      call.reading(access.word, Spin::stack_mark()), access,
      [=](std::uint64_t old) { return old == expected ? std::optional(desired) : std::nullopt; });
}

[[gnu::flatten]] void fence(Order order, Scope scope, Site site) {
  const Call call(site);
  call.processor.fence(call.thread, order, scope);
}

[[gnu::flatten]] void store_register(Register target, std::uint32_t value, Site site) {
  const Call call(site);
  call.processor.store_register(call.acting(), target, value);
}

[[gnu::flatten]] Woken wait(const Watch& first, const Watch& second, const Limit& limit,
                            Site site) {
  const Call call(site);
  return call.processor.wait(call.acting(), first, second, limit);
}

Nanoseconds now() {
  models::Thread& thread = *models::current_thread;
  thread.spin.read_clock();
  if (thread.unmetered != 0 || thread.inspector != nullptr) return settled_time();
  return std::chrono::floor<Nanoseconds>(thread.clock);
}

void sleep_until(Nanoseconds time) {
  const Call call;
  call.processor.sleep_until(call.thread, models::to_time(time));
}

void sleep_for(Nanoseconds time) {
  const Call call;
  if (models::Inspector* inspector = models::inspector_of(call.thread))
    inspector->step(call.thread);
  call.processor.sleep_until(call.thread, call.thread.clock + time);
}

void wake_host() {
  models::current_thread->processor.wake_host();
}

void begin_unmetered() {
  ++Call().acting().unmetered;
}

void end_unmetered() {
  --models::current_thread->unmetered;
}

Votes barrier(bool vote, Site site) {
  const Call call(site);
  return call.processor.barrier(call.acting(), vote);
}

Lanes gather(std::uint32_t mask, std::uint64_t value, Site site) {
  const Call call(site);
  return call.processor.gather(call.acting(), mask, value, false);
}

void sync_lanes(std::uint32_t mask, Site site) {
  const Call call(site);
  call.processor.gather(call.acting(), mask, 0, true);
}

std::uint32_t active_lanes(Site site) {
  const Call call(site);
  return call.processor.active_lanes(call.acting());
}

void* shared_memory(const void* declaration, std::size_t bytes) {
  const Call call;
  models::Block& block = *call.thread.block;
  const std::pair owner{block.run->number, call.thread.index() / block.run->threads.count()};
  if (std::exchange(block.shared_owner, owner) != owner) block.shared.clear();
  for (const auto& [key, memory] : block.shared) {
    if (key == declaration) return memory.get();
  }
  const auto& memory = block.shared.emplace_back(declaration, make_shared_memory(bytes)).second;
  if (call.thread.inspector != nullptr) call.thread.inspector->allocated(memory, bytes, false);
  return memory.get();
}

void violation(const char* rule, const char* message, Site site) {
  const Call call;
  call.thread.site = site;
  call.processor.context().violation(rule, message);
}

void reached(const char* name) {
  const Call call;
  if (call.thread.inspector != nullptr)
    call.thread.inspector->journal().reach(std::string("path.") + name);
}

void durable(std::uint32_t drive, std::uint64_t lba, std::uint64_t blocks, Site site) {
  const Call call;
  call.thread.site = site;
  if (models::Probe* probe = call.processor.context().probe)
    probe->claimed_durable(call.thread, drive, lba, blocks);
}

}  // namespace peerlane::gpu::hooks
