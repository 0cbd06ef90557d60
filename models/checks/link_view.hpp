#pragma once

#include "models/checks/rule.hpp"
#include "models/pcie/watcher.hpp"

namespace peerlane::models {

/// What a rule sees of the fabric, with `checks.level=ordering`. It reports to the context.
struct LinkView {
  Context& context;

  /// An endpoint sends them.
  RuleEvent<const Packets&> packets;
  // As in pcie::Watcher.
  RuleEvent<const pcie::Endpoint&, const pcie::Train&> left;
  RuleEvent<const pcie::Channel&, const pcie::Train&, Time, Time> sent;
  RuleEvent<const pcie::Train&> arrived;
};

/// Such as "a write of 512 bytes at bus address 0x1000 for gpu0".
std::string describe_train(const pcie::Train& train);

}  // namespace peerlane::models
