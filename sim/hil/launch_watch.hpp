#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "drivers/gpu/types.hpp"

namespace peerlane::sim {

/// Notices a launch that does not return, which the thread that is held in it cannot.
class LaunchWatch {
 public:
  /// Another thread calls `overdue`, at most once, when a launch has lasted one to two `limit`s.
  LaunchWatch(Nanoseconds limit, std::function<void()> overdue);

  void over(const std::function<void()>& launch);

 private:
  std::atomic<std::uint64_t> edges_ = 0;  ///< Odd during a launch.
  std::jthread thread_;
};

}  // namespace peerlane::sim
