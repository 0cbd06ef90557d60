#include "rtl/adapters/switch_port.hpp"

#include <fmt/core.h>

#include "models/pcie/endpoint.hpp"

namespace peerlane::rtl {
namespace {

using models::pcie::PacketKind;

/// The part of a packet's payload that travels in one beat.
std::span<std::byte> payload_of(const models::pcie::Train& train, std::uint32_t beat) {
  if (train.kind == PacketKind::read_request) return {};
  const std::uint32_t offset = beat * PortBlock::kBeatBytes;
  return train.transfer->data.subspan(train.offset + offset,
                                      std::min(PortBlock::kBeatBytes, train.bytes - offset));
}

}  // namespace

SwitchPort::SwitchPort(const Site& site, models::pcie::Channel& channel,
                       const models::pcie::FabricConfig& config)
    : Clocked(site),
      pins_(pins<PortBlock>()),
      channel_(channel),
      // Two packets may have been chosen and not yet have come out, and a third must fit.
      reserve_(3 * static_cast<std::int64_t>(config.max_payload +
                                             models::pcie::Endpoint::kRequestOverhead)),
      lead_(period() * (divide_up(config.max_payload, PortBlock::kBeatBytes) + 2)),
      in_(pins_.in),
      out_(pins_.out, "out"),
      credits_(pins_.credit) {
  for (Account& account : accounts_) account.returns.emplace(models::Time{}, config.credits);
  channel.schedule_by(*this);
}

void SwitchPort::offer(Train& train) {
  if (free_ids_.empty()) {
    free_ids_.push_back(packets_.size());
    packets_.emplace_back();
  }
  const std::uint32_t id = free_ids_.back();
  free_ids_.pop_back();
  const bool data = train.kind != PacketKind::read_request;
  const Header header{
      .address = raw(train.address),
      .id = id,
      .bytes = static_cast<std::uint16_t>(train.bytes),
      .credits = static_cast<std::uint16_t>(train.wire_bytes),
      .beats = static_cast<std::uint8_t>(data ? divide_up(train.bytes, PortBlock::kBeatBytes) : 1),
      .kind = static_cast<std::uint8_t>(train.kind),
      .source = static_cast<std::uint8_t>(train.hop->input),
      .relaxed = train.kind == PacketKind::completion && train.transfer->relaxed};
  packets_[id] = {&train, header};
  for (std::uint32_t beat = 0; beat < header.beats; ++beat) in_.waiting.push_back(header);
  wake();
}

void SwitchPort::return_credits(PacketKind kind, std::uint32_t bytes, models::Time time) {
  Account& account = accounts_[static_cast<std::size_t>(kind)];
  account.returns.emplace(time, bytes);
  if (runs_short(account) && !empty()) wake(time);
}

void SwitchPort::grant_credits() {
  PortBlock::Credits grant{};
  for (std::size_t kind = 0; kind < accounts_.size(); ++kind) {
    Account& account = accounts_[kind];
    if (!runs_short(account)) continue;
    for (; !account.returns.empty() && account.returns.top().first <= context().now();
         account.returns.pop()) {
      grant[kind] += account.returns.top().second;
    }
    account.balance += grant[kind];
  }
  if ((grant[0] | grant[1] | grant[2]) != 0) credits_.waiting.push_back(grant);
}

void SwitchPort::drive() {
  grant_credits();
  credits_.drive(*this);
  in_.drive(*this);
  if (*pins_.in.valid != 0) {
    const auto payload = payload_of(*packets_[in_.waiting.front().id].train, beat_in_);
    std::copy(payload.begin(), payload.end(), pins_.in_data.bytes());
  }
  out_.drive(*this);

  // A packet that is coming out has the wire next. No choice is made on stale credits.
  models::Time free_at = channel_.wire().free_at();
  if (*pins_.out.valid != 0)
    free_at = std::max(free_at, context().now()) + channel_.time_for(pins_.out.data.get().credits);
  *pins_.link_free = free_at <= context().now() + lead_ && credits_.waiting.empty() ? 1 : 0;
}

void SwitchPort::exchange() {
  credits_.exchange(*this);
  if (in_.exchange(*this) && ++beat_in_ == pins_.in.data.get().beats) beat_in_ = 0;
  if (out_.exchange(*this)) take_beat(out_.message);
  channel_.set_starved(*pins_.starved != 0);
}

void SwitchPort::take_beat(const Header& header) {
  const std::uint32_t id = header.id;
  if (id >= packets_.size() || packets_[id].train == nullptr ||
      std::memcmp(&header, &packets_[id].header, sizeof(Header)) != 0) {
    return halt("rtl.packet", fmt::format("a header came out that had not gone in, or came out "
                                          "twice: id {}, address {:#x}",
                                          id, std::uint64_t{header.address}));
  }
  if (beat_out_ != 0 && id != id_out_)
    return halt("rtl.packet", fmt::format("the beats of packets {} and {} are mixed", id_out_, id));
  id_out_ = id;
  // What the block gives is what arrives.
  Train& train = *packets_[id].train;
  const std::span<std::byte> payload = payload_of(train, beat_out_);
  std::copy_n(pins_.out_data.bytes(), payload.size(), payload.begin());
  if (++beat_out_ != header.beats) return;
  beat_out_ = 0;

  Account& account = accounts_[header.kind];
  if (account.balance < header.credits) {
    return halt("rtl.credits", fmt::format("a packet that takes {} credits was sent with {} left",
                                           train.wire_bytes, account.balance));
  }
  account.balance -= header.credits;
  packets_[id].train = nullptr;
  free_ids_.push_back(id);
  channel_.send(train);
}

models::Time SwitchPort::rest() {
  if (empty()) return models::kNever;
  if (*pins_.link_free == 0 && credits_.waiting.empty()) return channel_.wire().free_at() - lead_;
  models::Time next = models::kNever;
  for (const Account& account : accounts_) {
    if (runs_short(account) && !account.returns.empty())
      next = std::min(next, account.returns.top().first);
  }
  return next;
}

}  // namespace peerlane::rtl
