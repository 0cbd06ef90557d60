#pragma once

#include <queue>

#include "models/pcie/channel.hpp"
#include "models/pcie/config.hpp"
#include "rtl/adapters/clocked.hpp"
#include "rtl/adapters/port_pins.hpp"

namespace peerlane::rtl {

/// Puts a block in place of a channel's queues, credits and arbitration. Every packet goes through
/// it, header and payload. The channel remains as the link.
class SwitchPort final : public Clocked, private models::pcie::Channel::Scheduler {
 public:
  /// The channel has all its inputs, and its trains are single packets.
  SwitchPort(const Site& site, models::pcie::Channel& channel,
             const models::pcie::FabricConfig& config);

 private:
  using Header = PortBlock::Header;
  using Train = models::pcie::Train;

  struct Packet {
    Train* train = nullptr;  ///< Null while the id is free.
    Header header{};
  };
  /// What the far side has granted of one class, and will.
  struct Account {
    using Return = std::pair<models::Time, std::uint32_t>;
    std::int64_t balance = 0;  ///< The block's.
    std::priority_queue<Return, std::vector<Return>, std::greater<>> returns;
  };

  void offer(Train& train) override;
  void return_credits(models::pcie::PacketKind kind, std::uint32_t bytes,
                      models::Time time) override;

  void drive() override;
  void exchange() override;
  models::Time rest() override;
  void grant_credits();
  void take_beat(const Header& header);
  [[nodiscard]] bool runs_short(const Account& account) const { return account.balance < reserve_; }
  [[nodiscard]] bool empty() const { return free_ids_.size() == packets_.size(); }

  PortBlock& pins_;
  models::pcie::Channel& channel_;
  /// Credits are passed on only below this balance, where they can change what the block does.
  std::int64_t reserve_;
  /// How long before the wire is free the block may choose, so that the wire has no gaps.
  models::Time lead_;

  std::vector<Packet> packets_;  ///< By id.
  std::vector<std::uint32_t> free_ids_;
  std::array<Account, 3> accounts_;

  Source<Header> in_;  ///< One for each beat.
  Sink<Header> out_;
  Source<PortBlock::Credits> credits_;
  std::uint32_t beat_in_ = 0;
  std::uint32_t beat_out_ = 0;
  std::uint32_t id_out_ = 0;
};

}  // namespace peerlane::rtl
