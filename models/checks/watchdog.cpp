#include "models/checks/watchdog.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "drivers/gpu/stack_fault.hpp"
#include "models/gpu/thread.hpp"

namespace peerlane::models {
namespace {

constexpr int kTicksPerLimit = 4;

void watchdog_tick(int /*signal*/) {
  static thread_local const Thread* seen = nullptr;
  static thread_local Time seen_at{};
  static thread_local int ticks = 0;
  const Thread* thread = current_thread;
  if (thread == nullptr || thread != seen || thread->clock != seen_at) ticks = 0;
  seen = thread;
  if (thread == nullptr) return;
  seen_at = thread->clock;
  if (++ticks <= kTicksPerLimit) return;
  // A signal handler must not allocate.
  std::array<char, 1024> text{};
  const auto end = fmt::format_to_n(
      text.data(), text.size(),
      "peerlane: liveness.spin: thread {} has not reached the simulator within checks.watchdog; "
      "its "
      "last operation was at {}:{}. A loop that waits must use atomics, or volatile loads in the "
      "checking build.\n",
      thread->index(), thread->site.line > 0 ? thread->site.file : "its start", thread->site.line);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), end.out - text.data());
  _exit(1);
}

}  // namespace

Watchdog::Watchdog(Time limit) {
  if (limit == Time{}) return;
  gpu::provide_signal_stack();
  struct sigaction action {};
  action.sa_handler = watchdog_tick;
  action.sa_flags = SA_ONSTACK | SA_RESTART;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGVTALRM;
  event._sigev_un._tid = gettid();
  running_ = sigaction(SIGVTALRM, &action, nullptr) == 0 &&
             timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
  const std::int64_t tick = std::chrono::ceil<Nanoseconds>(limit / kTicksPerLimit).count();
  const timespec period{tick / 1'000'000'000, tick % 1'000'000'000};
  const itimerspec setting{period, period};
  if (running_) timer_settime(timer_, 0, &setting, nullptr);
}

Watchdog::~Watchdog() {
  if (running_) timer_delete(timer_);
}

}  // namespace peerlane::models
