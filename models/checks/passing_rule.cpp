// PCIe's ordering: only a relaxed completion may pass a posted write on its path.

#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "models/checks/link_view.hpp"
#include "models/pcie/endpoint.hpp"

namespace peerlane::models {
namespace {

class PassingRule : public Rule {
 public:
  explicit PassingRule(LinkView& view) : context_(view.context) {
    view.left.listen<&PassingRule::left>(*this);
    view.arrived.listen<&PassingRule::arrived>(*this);
  }

 private:
  struct Journey {
    const pcie::Endpoint* source;
    std::uint64_t number;  ///< Trains are counted as they leave.
  };

  void left(const pcie::Endpoint& source, const pcie::Train& train) {
    journeys_[&train] = {&source, ++trains_};
    if (train.kind == pcie::PacketKind::write) writes_[{&source, train.to}].insert(trains_);
  }

  void arrived(const pcie::Train& train) {
    const auto found = journeys_.find(&train);
    if (found == journeys_.end() || found->second.source == nullptr) return;
    const Journey journey = std::exchange(found->second, {});
    std::set<std::uint64_t>& writes = writes_[{journey.source, train.to}];
    writes.erase(journey.number);
    const bool may_pass = train.kind == pcie::PacketKind::completion && train.transfer->relaxed;
    if (may_pass || writes.empty() || *writes.begin() > journey.number) return;
    context_.violation(
        "pcie.order", fmt::format("{} passed a write that {} had posted before it on the same path",
                                  describe_train(train), journey.source->name()));
  }

  Context& context_;
  std::unordered_map<const pcie::Train*, Journey> journeys_;
  /// The numbers of the writes under way, by source and destination.
  std::map<std::pair<const pcie::Endpoint*, const pcie::Endpoint*>, std::set<std::uint64_t>>
      writes_;
  std::uint64_t trains_ = 0;
};

}  // namespace

std::unique_ptr<Rule> make_passing_rule(LinkView& view) {
  return std::make_unique<PassingRule>(view);
}

}  // namespace peerlane::models
