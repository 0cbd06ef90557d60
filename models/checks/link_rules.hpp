#pragma once

#include <array>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "models/core/context.hpp"
#include "models/pcie/watcher.hpp"

namespace peerlane::models {

/// Checks PCIe's flow control and ordering from the trains' movements alone. It keeps its own
/// account of each receive buffer, so it judges the fabric as well as RTL that schedules a link.
class LinkRules : public pcie::Watcher {
 public:
  explicit LinkRules(Context& context) : context_(context) {}

  void left(const pcie::Endpoint& source, const pcie::Train& train) override;
  void sent(const pcie::Channel& channel, const pcie::Train& train, Time turn, Time end) override;
  void arrived(const pcie::Train& train) override;

 private:
  /// The room for one class of packets behind a link.
  struct Buffer {
    std::uint64_t held = 0;
    std::vector<std::pair<Time, std::uint32_t>> leaving;  ///< When how many of those bytes go.
  };
  struct Journey {
    const pcie::Endpoint* source;
    std::uint64_t number;  ///< Trains are counted as they leave.
  };

  Buffer& buffer_of(const pcie::Channel& channel, const pcie::Train& train);

  Context& context_;
  std::unordered_map<const pcie::Channel*, std::array<Buffer, 3>> buffers_;
  std::unordered_map<const pcie::Train*, Journey> journeys_;
  /// The numbers of the writes under way, by source and destination.
  std::map<std::pair<const pcie::Endpoint*, const pcie::Endpoint*>, std::set<std::uint64_t>>
      writes_;
  std::uint64_t trains_ = 0;
};

}  // namespace peerlane::models
