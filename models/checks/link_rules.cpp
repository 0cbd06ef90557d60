#include "models/checks/link_rules.hpp"

#include <fmt/core.h>

#include "models/pcie/endpoint.hpp"

namespace peerlane::models {
namespace {

std::string describe_train(const pcie::Train& train) {
  constexpr std::array kKinds{"write", "read request", "completion"};
  return fmt::format("a {} of {} bytes at bus address {:#x} for {}",
                     kKinds.at(static_cast<std::size_t>(train.kind)), train.bytes,
                     raw(train.address), train.to->name());
}

}  // namespace

LinkRules::Buffer& LinkRules::buffer_of(const pcie::Channel& channel, const pcie::Train& train) {
  return buffers_[&channel][static_cast<std::size_t>(train.kind)];
}

void LinkRules::left(const pcie::Endpoint& source, const pcie::Train& train) {
  journeys_[&train] = {&source, ++trains_};
  if (train.kind == pcie::PacketKind::write) writes_[{&source, train.to}].insert(trains_);
}

void LinkRules::sent(const pcie::Channel& channel, const pcie::Train& train, Time turn, Time end) {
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
                    describe_train(train), train.wire_bytes, channel.buffer_bytes(), buffer.held));
  }
  buffer.held += train.wire_bytes;
  // An endpoint takes packets as they come.
  if (train.hop[1].channel == nullptr) buffer.leaving.emplace_back(end, train.wire_bytes);
}

void LinkRules::arrived(const pcie::Train& train) {
  const auto found = journeys_.find(&train);
  if (found == journeys_.end() || found->second.source == nullptr) return;
  const Journey journey = std::exchange(found->second, {});
  std::set<std::uint64_t>& writes = writes_[{journey.source, train.to}];
  writes.erase(journey.number);
  const bool may_pass = train.kind == pcie::PacketKind::completion && train.transfer->relaxed;
  if (may_pass || writes.empty() || *writes.begin() > journey.number) return;
  context_.violation("pcie.order",
                     fmt::format("{} passed a write that {} had posted before it on the same path",
                                 describe_train(train), journey.source->name()));
}

}  // namespace peerlane::models
