#pragma once

#include <vector>

#include "models/checks/config.hpp"
#include "models/checks/ordering.hpp"
#include "models/gpu/processor.hpp"

namespace peerlane::models {

/// Varies the order of threads by delaying their operations, each by at most
/// `checks.longest_delay`, so that no time-out fires for the schedule's sake.
class Schedule {
 public:
  Schedule(const ChecksConfig& config, Random random)
      : config_(config), random_(random), one_in_(std::uint64_t{2} << 2 * random_.below(3)) {
    for (std::uint32_t i = 1; i < config.pct_depth; ++i)
      drops_.push_back(random_.below(config.pct_steps));
  }

  void start(Thread& thread) {
    thread.order->priority = static_cast<std::int64_t>(random_.next() >> 1);
  }

  /// Before the `step`th operation of the run, on the thread's fiber.
  void delay(Thread& thread, std::uint64_t step, const std::vector<Thread*>& live) {
    if (config_.schedule == ChecksConfig::Schedule::pct) return give_way(thread, step, live);
    if (config_.schedule == ChecksConfig::Schedule::timed || random_.below(one_in_) != 0) return;
    // Short and long delays are equally likely on a logarithmic scale.
    thread.clock += Time(random_.below(config_.longest_delay.count() + 1) >> random_.below(8));
  }

 private:
  /// Probabilistic concurrency testing: a thread waits while one of higher priority can run, and at
  /// a few random steps the running thread's priority drops below all others.
  void give_way(Thread& thread, std::uint64_t step, const std::vector<Thread*>& live) {
    if (std::count(drops_.begin(), drops_.end(), step) != 0) thread.order->priority = --lowest_;
    const Time limit = thread.clock + config_.longest_delay;
    while (thread.clock < limit) {
      thread.processor.catch_up(thread);
      Time until{};
      for (const Thread* other : live) {
        if (other->state == Thread::State::runnable && other->clock < limit &&
            other->order->priority > thread.order->priority)
          until = std::max(
              {until, other->clock + 1ns, thread.clock + config_.longest_delay / 16 + 1ns});
      }
      if (until == Time{}) return;
      thread.clock = std::min(until, limit);
    }
  }

  const ChecksConfig& config_;
  Random random_;
  std::uint64_t one_in_;
  std::vector<std::uint64_t> drops_;
  std::int64_t lowest_ = 0;
};

}  // namespace peerlane::models
