#pragma once

#include <ctime>

#include "models/core/time.hpp"

namespace peerlane::models {

/// Ends the program, naming the thread, when a kernel's fiber computes for `limit` of CPU time and
/// never reaches the simulator. Nothing else could end a loop on loads that no hook sees.
class Watchdog {
 public:
  /// It watches the calling CPU thread. With a limit of zero it does nothing.
  explicit Watchdog(Time limit);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  timer_t timer_{};
  bool running_ = false;
};

}  // namespace peerlane::models
