#include "sim/hil/launch_watch.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace peerlane::sim {

LaunchWatch::LaunchWatch(Nanoseconds limit, std::function<void()> overdue)
    : thread_([this, limit, overdue = std::move(overdue)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any sleep;
        while (!stop.stop_requested()) {
          const std::uint64_t before = edges_;
          sleep.wait_for(lock, stop, limit, [] { return false; });
          if (before % 2 == 1 && edges_ == before) return overdue();
        }
      }) {}

void LaunchWatch::over(const std::function<void()>& launch) {
  ++edges_;
  try {
    launch();
  } catch (...) {
    ++edges_;
    throw;
  }
  ++edges_;
}

}  // namespace peerlane::sim
