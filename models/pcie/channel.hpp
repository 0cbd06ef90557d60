#pragma once

#include <array>
#include <vector>

#include "models/core/context.hpp"
#include "models/core/pool.hpp"
#include "models/pcie/transfer.hpp"

namespace peerlane::models::pcie {

class Channel;

/// The flow-control classes: posted, non-posted and completion.
enum class PacketKind : std::uint8_t { write, read_request, completion };

/// One step of a route. A null channel ends it.
struct Hop {
  Channel* channel;
  std::uint32_t input;  ///< Which of the channel's queues the step arrives in.
};

/// Consecutive packets of one transfer, which cost one event a hop.
struct Train {
  Train* next;
  Transfer* transfer;
  Endpoint* to;
  const Hop* hop;
  Channel* from;  ///< Whose receive buffer holds the train. Null at its source.
  PacketKind kind;
  std::uint32_t offset;  ///< Within the transfer.
  std::uint32_t bytes;   ///< Carried or asked for.
  std::uint32_t packets;
  std::uint32_t wire_bytes;
  std::uint32_t tags;  ///< Those that the requester gets back with it.
};

/// One direction of a link, with the queues in front of it and the credits for the buffer behind
/// it.
///
/// Each input keeps its order, so nothing passes a posted write. Inputs take turns by packets.
class Channel {
 public:
  /// `latency` lasts until the far side can forward a packet.
  Channel(Context& context, Rate rate, Time latency, std::uint32_t credits);

  void add_input() { inputs_.emplace_back(); }
  /// Queues a train whose `hop` names this channel.
  void offer(Train& train);
  /// Sends nothing new for `pause`, and then runs at `share` of its former rate.
  void disturb(Time pause, double share) {
    wire_.reserve(events_.now(), pause);
    rate_ = Rate(rate_.per_second() * share);
  }

  [[nodiscard]] const Server& wire() const { return wire_; }
  [[nodiscard]] const std::uint64_t& wire_bytes() const { return wire_bytes_; }
  [[nodiscard]] Rate rate() const { return rate_; }

 private:
  struct Input {
    Line<Train> trains;
    std::uint64_t turn = 0;  ///< Packets sent. The input with the fewest goes next.
  };
  struct Credits {
    struct Return {
      Time time;
      std::uint32_t bytes;
    };
    std::uint32_t free = 0;
    std::vector<Return> returns;  ///< Counted only once `free` falls short.
  };

  Credits& credits_for(const Train& train) {
    return credits_[static_cast<std::size_t>(train.kind)];
  }
  bool has_credits(const Train& train, Time& retry);
  void return_credits(const Train& train, Time time);
  void serve();
  void transmit(Train& train);
  void wake_at(Time time);
  void wake();

  EventQueue& events_;
  Rate rate_;
  Time latency_;
  Server wire_;
  std::vector<Input> inputs_;
  std::array<Credits, 3> credits_;
  std::uint32_t waiting_ = 0;
  std::uint64_t turn_ = 0;
  bool starved_ = false;  ///< Trains wait, and none has credits.
  Time wake_at_ = kNever;
  std::uint64_t wire_bytes_ = 0;
};

}  // namespace peerlane::models::pcie
