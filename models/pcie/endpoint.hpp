#pragma once

#include <string>
#include <vector>

#include "models/pcie/channel.hpp"
#include "models/pcie/config.hpp"

namespace peerlane::models::pcie {

class Fabric;

/// A device's transaction layer. It cuts transfers into packets, and holds the tags of its reads.
class Endpoint {
 public:
  static constexpr std::uint32_t kRequestOverhead = 24;  ///< Framing, a 64-bit header and the CRC.
  static constexpr std::uint32_t kCompletionOverhead = 20;

  /// Fabric::add_endpoint makes these.
  Endpoint(Fabric& fabric, std::size_t node, std::string name, const EndpointConfig& config);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Gives this endpoint a window of at least `size` bytes of the bus, and returns its start.
  BusAddress claim(std::uint64_t size, Target& target);

  /// The transfer's data is not empty.
  void start(Transfer& transfer);
  /// Posts a write to a 32-bit register.
  void post(BusAddress address, std::uint32_t value);
  /// Channel::disturb for both directions of its link: a replay, or retraining.
  void disturb_link(Time pause, double share);

 private:
  friend class Channel;

  struct RegisterWrite : Transfer {
    void done() override { source->register_writes_.give_back(*this); }
    std::uint32_t value = 0;
  };

  [[nodiscard]] Time latency_of(PacketKind kind) const;
  void receive(Train& train);
  void request_reads();
  void send_data(PacketKind kind, Transfer& transfer, std::uint32_t offset, std::uint32_t bytes,
                 std::uint32_t tags);
  void send(const Train& train);

  Fabric& fabric_;
  std::size_t node_;
  std::string name_;
  EndpointConfig config_;
  std::uint32_t max_payload_;
  std::uint32_t train_packets_;
  Target* target_ = nullptr;
  std::uint32_t free_tags_;
  Line<Transfer> reads_;                  ///< Those that wait for tags.
  std::vector<std::vector<Hop>> routes_;  ///< By the node of the destination.
  Pool<RegisterWrite> register_writes_;
};

}  // namespace peerlane::models::pcie
