// What a thread costs beside its hooks: the work that it states, and its polling.

#include <cmath>

#include "models/gpu/processor.hpp"

namespace peerlane::models {
namespace {

/// A multiprocessor reaches host memory a cache line at a time, and a poll reads a sector.
constexpr std::uint32_t kLineBytes = 128;
constexpr std::uint32_t kSectorBytes = 32;

}  // namespace

void Processor::compute(Thread& thread, Time time) {
  if (thread.unmetered != 0 || time <= Time{}) return;
  computed_ns_ += time / 1ns;
  thread.clock += time;
}

void Processor::traffic(Thread& thread, const void* start, std::uint64_t bytes,
                        gpu::Direction direction) {
  if (thread.unmetered != 0 || bytes == 0) return;
  catch_up(thread);
  if (thread.core != nullptr || !host_memory_.holds(start)) {
    thread.clock =
        memory_.reserve(thread.clock, config_.memory_bandwidth.time_for(bytes)) + config_.load;
    return;
  }
  struct Lines : pcie::Transfer {
    void done() override { thread->processor.unpark(*thread, thread->processor.events_.now()); }
    Thread* thread = nullptr;
  } lines;
  lines.thread = &thread;
  lines.write = direction == gpu::Direction::write;
  lines.timing_only = true;
  lines.longest_packet = kLineBytes;
  auto* first = static_cast<std::byte*>(const_cast<void*>(start));
  for (std::uint64_t done = 0; done < bytes; done += lines.data.size()) {
    lines.data = {first + done, std::min<std::uint64_t>(bytes - done, nvme::kPageSize)};
    lines.address = host_memory_.nominal_address(start) + done;
    endpoint_.start(lines);
    park(thread, Thread::State::synchronising);
  }
}

void Processor::begin_polling(Thread& thread) {
  thread.poll_period = {};
  if (thread.core != nullptr || thread.unmetered != 0) return;
  std::uint32_t over_link = 0;
  for (const Thread::Waiter& waiter : thread.waiters) {
    if (waiter.watch.word == nullptr) continue;
    const bool far =
        waiter.watch.scope == gpu::Scope::system && host_memory_.holds(waiter.watch.word);
    thread.poll_period += far ? config_.host_load : config_.load;
    over_link += far ? 1 : 0;
  }
  if (over_link == 0) return;
  thread.host_polls = over_link * (1s / std::max<Time>(thread.poll_period, 1ns));
  if (thread.host_polls != 0) endpoint_.poll_host(thread.host_polls, kSectorBytes);
}

Time Processor::end_polling(Thread& thread, Time seen) {
  if (thread.host_polls != 0)
    endpoint_.poll_host(-std::int64_t{std::exchange(thread.host_polls, 0)}, kSectorBytes);
  // The first round of polls had already failed, so the answer comes from a later one.
  return std::max(seen, thread.clock + thread.poll_period + (seen - events_.now()));
}

}  // namespace peerlane::models

namespace peerlane::gpu::hooks {

void compute(Nanoseconds time) {
  models::Thread& thread = *models::current_thread;
  thread.processor.compute(thread, std::min<Nanoseconds>(time, std::chrono::hours(1)));
}

void traffic(const void* start, std::uint64_t bytes, Direction direction) {
  models::Thread& thread = *models::current_thread;
  thread.processor.traffic(thread, start, bytes, direction);
}

}  // namespace peerlane::gpu::hooks
