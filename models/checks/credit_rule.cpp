// PCIe's flow control, by an account of its own of each receive buffer.

#include <fmt/core.h>

#include <unordered_map>

#include "models/checks/link_view.hpp"
#include "models/pcie/endpoint.hpp"

namespace peerlane::models {
namespace {

class CreditRule : public Rule {
 public:
  explicit CreditRule(LinkView& view) : context_(view.context) {
    view.sent.listen<&CreditRule::sent>(*this);
  }

 private:
  /// The room for one class of packets behind a link.
  struct Buffer {
    std::uint64_t held = 0;
    std::vector<std::pair<Time, std::uint32_t>> leaving;  ///< When how many of those bytes go.
  };

  Buffer& buffer_of(const pcie::Channel& channel, const pcie::Train& train) {
    return buffers_[&channel][static_cast<std::size_t>(train.kind)];
  }

  void sent(const pcie::Channel& channel, const pcie::Train& train, Time turn, Time end) {
    if (train.from != nullptr)
      buffer_of(*train.from, train).leaving.emplace_back(end, train.wire_bytes);
    Buffer& buffer = buffer_of(channel, train);
    std::erase_if(buffer.leaving, [&](const auto& one) {
      if (one.first <= turn) buffer.held -= one.second;
      return one.first <= turn;
    });
    if (buffer.held + train.wire_bytes > channel.buffer_bytes()) {
      context_.violation(
          "pcie.credits",
          fmt::format("{} takes {} bytes of a receive buffer of {}, which still holds {}",
                      describe_train(train), train.wire_bytes, channel.buffer_bytes(),
                      buffer.held));
    }
    buffer.held += train.wire_bytes;
    // An endpoint takes packets as they come.
    if (train.hop[1].channel == nullptr) buffer.leaving.emplace_back(end, train.wire_bytes);
  }

  Context& context_;
  std::unordered_map<const pcie::Channel*, std::array<Buffer, 3>> buffers_;
};

}  // namespace

std::unique_ptr<Rule> make_credit_rule(LinkView& view) {
  return std::make_unique<CreditRule>(view);
}

}  // namespace peerlane::models
