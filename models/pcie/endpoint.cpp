#include "models/pcie/endpoint.hpp"

#include <bit>

#include "models/pcie/fabric.hpp"

namespace peerlane::models::pcie {
namespace {

struct Cut {
  std::uint32_t bytes;
  std::uint32_t packets;
};

/// The first packets of a range, at most `most`. They end on multiples of `unit`, a power of two,
/// so that none crosses a 4 KiB boundary.
Cut cut(BusAddress address, std::uint32_t bytes, std::uint32_t unit, std::uint32_t most) {
  const std::uint32_t skipped = raw(address) & (unit - 1);
  bytes = std::min(bytes, most * unit - skipped);
  return {bytes, (skipped + bytes + unit - 1) >> std::countr_zero(unit)};
}

}  // namespace

Endpoint::Endpoint(Fabric& fabric, std::size_t node, std::string name, const EndpointConfig& config)
    : fabric_(fabric),
      node_(node),
      name_(std::move(name)),
      config_(config),
      max_payload_(fabric.config().max_payload),
      // Half the credits, so that one train can arrive while another leaves.
      train_packets_(std::min<std::uint64_t>(
          fabric.config().train, fabric.config().credits / 2 / (max_payload_ + kRequestOverhead))),
      free_tags_(config.tags) {}

BusAddress Endpoint::claim(std::uint64_t size, Target& target) {
  target_ = &target;
  return fabric_.add_window(size, *this);
}

void Endpoint::start(Transfer& transfer) {
  transfer.source = this;
  transfer.destination = &fabric_.owner_of(transfer.address);
  transfer.requested = transfer.arrived = 0;
  transfer.failed = false;
  if (transfer.write) return send_data(PacketKind::write, transfer, 0, transfer.data.size(), 0);
  reads_.push(transfer);
  request_reads();
}

void Endpoint::post(BusAddress address, std::uint32_t value) {
  RegisterWrite& transfer = register_writes_.take();
  transfer.value = value;
  transfer.write = true;
  transfer.address = address;
  transfer.data = std::as_writable_bytes(std::span(&transfer.value, 1));
  start(transfer);
}

void Endpoint::disturb_link(Time pause, double share) {
  fabric_.nodes_[node_].up->disturb(pause, share);
  fabric_.nodes_[node_].down->disturb(pause, share);
}

void Endpoint::request_reads() {
  const auto unit = static_cast<std::uint32_t>(config_.max_read_request);
  // The completions of a train of requests make about one train.
  const std::uint32_t longest =
      std::clamp(train_packets_ * max_payload_ / unit, 1U, train_packets_);
  while (!reads_.empty() && free_tags_ != 0) {
    Transfer& transfer = reads_.front();
    const std::uint32_t offset = transfer.requested;
    const Cut part = cut(transfer.address + offset, transfer.data.size() - offset, unit,
                         std::min(longest, free_tags_));
    free_tags_ -= part.packets;
    transfer.requested += part.bytes;
    if (transfer.requested == transfer.data.size()) reads_.pop();
    send({.transfer = &transfer,
          .to = transfer.destination,
          .kind = PacketKind::read_request,
          .offset = offset,
          .bytes = part.bytes,
          .packets = part.packets,
          .wire_bytes = part.packets * kRequestOverhead,
          .tags = part.packets});
  }
}

void Endpoint::send_data(PacketKind kind, Transfer& transfer, std::uint32_t offset,
                         std::uint32_t bytes, std::uint32_t tags) {
  const bool write = kind == PacketKind::write;
  // A completion answers one request, so it is no longer than that.
  const std::uint32_t unit =
      write ? max_payload_
            : std::min<std::uint32_t>(max_payload_, transfer.source->config_.max_read_request);
  for (const std::uint32_t end = offset + bytes; offset < end;) {
    const BusAddress address = transfer.address + offset;
    const Cut part = cut(address, end - offset, unit, train_packets_);
    const std::uint32_t dwords = align_up(raw(address) % 4 + part.bytes, 4);
    send({.transfer = &transfer,
          .to = write ? transfer.destination : transfer.source,
          .kind = kind,
          .offset = offset,
          .bytes = part.bytes,
          .packets = part.packets,
          .wire_bytes = dwords + part.packets * (write ? kRequestOverhead : kCompletionOverhead),
          .tags = offset + part.bytes == end ? tags : 0});
    offset += part.bytes;
  }
}

void Endpoint::send(const Train& train) {
  if (Probe* probe = fabric_.context_.deep_probe()) {
    const bool request = train.kind == PacketKind::read_request;
    probe->sent({name_, request, train.transfer->address + train.offset, train.bytes, train.packets,
                 request ? config_.max_read_request : max_payload_, free_tags_, config_.tags});
  }
  const std::size_t to = train.to->node_;
  if (to >= routes_.size()) routes_.resize(to + 1);
  if (routes_[to].empty()) routes_[to] = fabric_.route(node_, to);
  Train& sent = fabric_.trains().take() = train;
  sent.hop = routes_[to].data();
  sent.hop->channel->offer(sent);
}

Time Endpoint::latency_of(PacketKind kind) const {
  // Neither a read nor a completion may take effect before a write that arrived ahead of it.
  return kind == PacketKind::read_request ? std::max(config_.read_latency, config_.write_latency)
                                          : config_.write_latency;
}

void Endpoint::receive(Train& train) {
  const Train arrived = train;
  fabric_.trains().give_back(train);
  Transfer& transfer = *arrived.transfer;
  const BusAddress address = transfer.address + arrived.offset;
  const std::span<std::byte> data = transfer.data.subspan(arrived.offset, arrived.bytes);
  switch (arrived.kind) {
    case PacketKind::read_request:
      if (target_ == nullptr || !target_->read(*transfer.source, address, data)) {
        transfer.failed = true;
        std::fill(data.begin(), data.end(), std::byte{0xff});
      }
      return send_data(PacketKind::completion, transfer, arrived.offset, arrived.bytes,
                       arrived.tags);
    case PacketKind::write:
      if (target_ == nullptr || !target_->write(*transfer.source, address, data))
        transfer.failed = true;
      break;
    case PacketKind::completion:
      free_tags_ += arrived.tags;
      request_reads();
      break;
  }
  transfer.arrived += arrived.bytes;
  if (transfer.arrived == transfer.data.size()) transfer.done();
}

}  // namespace peerlane::models::pcie
