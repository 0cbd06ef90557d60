#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "drivers/nvme/wire.hpp"
#include "models/checks/origin.hpp"
#include "models/nvme/config.hpp"

namespace peerlane::models {

/// A rule about one drive's commands and completions, checked in every simulation. It lasts from
/// one reset of the controller to the next. Queue 0 is the admin queue.
class DriveRule {
 public:
  struct Site {
    const ControllerConfig& config;
    /// The report gains the time, the origin's thread and line, and the queue's last events.
    std::function<void(const char* rule, std::uint32_t queue, const Origin& origin,
                       const std::string& what)>
        report;
  };

  virtual ~DriveRule() = default;
  /// `ringer` rang the queue's doorbell last.
  virtual void fetched(std::uint32_t queue, const nvme::Command& command, const Origin& ringer) = 0;
  /// Only for a command that is in flight.
  virtual void completed(const nvme::Completion& completion) = 0;
};

/// One of each rule in drive_rules.cpp. `site` outlasts them.
std::vector<std::unique_ptr<DriveRule>> make_drive_rules(const DriveRule::Site& site);

}  // namespace peerlane::models
