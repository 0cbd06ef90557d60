#pragma once

#include <array>
#include <vector>

#include "models/core/context.hpp"
#include "models/core/pool.hpp"
#include "models/pcie/transfer.hpp"
#include "models/pcie/watcher.hpp"

namespace peerlane::models::pcie {

class Channel;
class Iommu;
struct Branch;

/// The flow-control classes: posted, non-posted and completion.
enum class PacketKind : std::uint8_t { write, read_request, completion };

/// One step of a route. A null channel ends it.
struct Hop {
  Channel* channel;
  std::uint32_t input;               ///< Which of the channel's queues the step arrives in.
  const Branch* branches = nullptr;  ///< Where copies of a multicast write go instead.
};

/// The route of one more member of a multicast group, from where it leaves another's.
struct Branch {
  const Hop* hop;
  Endpoint* to;
  std::uint64_t shift;  ///< From the other member's address to this one's.
  const Branch* next;
};

/// Consecutive packets of one transfer, which cost one event a hop.
struct Train {
  Train* next;
  Transfer* transfer;
  Endpoint* to;
  const Hop* hop;
  Channel* from;  ///< Whose receive buffer holds the train. Null at its source.
  BusAddress address;
  std::uint64_t arrival;  ///< Its rank among those that came to the channel where it waits.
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
/// Inputs take turns by packets. Within an input the oldest train goes first. One that lacks
/// credits is passed by trains of other classes, but a write only by relaxed completions.
class Channel {
 public:
  /// Hardware that takes the place of the queues, the credits and the turns, such as an RTL block.
  class Scheduler {
   public:
    virtual ~Scheduler() = default;
    /// Answered by Channel::send.
    virtual void offer(Train& train) = 0;
    virtual void return_credits(PacketKind kind, std::uint32_t bytes, Time time) = 0;
  };

  /// `latency` lasts until the far side can forward a packet.
  Channel(Context& context, Rate rate, Time latency, std::uint32_t credits);

  void add_input() { inputs_.emplace_back(); }
  void watch_by(Watcher& watcher) { watcher_ = &watcher; }
  /// Requests are translated at the far side.
  void translate_by(Iommu& iommu) { iommu_ = &iommu; }
  /// Each damaged packet is sent again with those behind it, which takes `replay` in all.
  void damage_bits(double error_rate, Time replay, Random random);
  /// Changes the traffic that is charged by calculation. It gets at most half of the wire.
  void add_background(std::int64_t bytes_per_second);

  /// Queues a train whose `hop` names this channel.
  void offer(Train& train);
  /// Sends nothing new for `pause`, and then runs at `share` of its former rate.
  void disturb(Time pause, double share) {
    wire_.reserve(events_.now(), pause);
    full_rate_ = Rate(full_rate_.per_second() * share);
    add_background(0);
  }

  /// The far side has room for the train again from `time` on.
  void return_credits(const Train& train, Time time);

  // For a scheduler, which is set before any train is offered.
  void schedule_by(Scheduler& scheduler) { scheduler_ = &scheduler; }
  /// Puts a train on the wire, as soon as that is free.
  void send(Train& train);
  void set_starved(bool starved) { starved_.set(events_.now(), starved); }
  [[nodiscard]] Time time_for(std::uint32_t wire_bytes) const { return rate_.time_for(wire_bytes); }

  [[nodiscard]] const Server& wire() const { return wire_; }
  [[nodiscard]] const Stall& starved() const { return starved_; }
  [[nodiscard]] const std::uint64_t& wire_bytes() const { return wire_bytes_; }
  [[nodiscard]] const std::uint64_t& replays() const { return replays_; }
  [[nodiscard]] Rate rate() const { return full_rate_; }
  /// The far side's room for each class of packets.
  [[nodiscard]] std::uint32_t buffer_bytes() const { return buffer_bytes_; }

 private:
  struct Input {
    std::array<Line<Train>, 3> lines;  ///< By PacketKind.
    std::uint32_t waiting = 0;
    std::uint64_t turn = 0;  ///< Packets sent. The input with the fewest goes next.
  };
  struct Credits {
    struct Return {
      Time time;
      std::uint32_t bytes;
    };
    std::uint32_t free = 0;
    std::uint32_t pending = 0;    ///< How many of `returns` are in use.
    std::vector<Return> returns;  ///< Counted in batches, and when `free` falls short.
  };

  Credits& credits_for(const Train& train) {
    return credits_[static_cast<std::size_t>(train.kind)];
  }
  bool has_credits(const Train& train, Time& retry);
  /// Frees what has come back, and lowers `retry` to when more does.
  void count_returns(Credits& credits, Time& retry);
  void make_room(Credits& credits);
  Line<Train>* next_of(Input& input, Time& retry);
  void serve();
  void transmit(Input& input, Train& train);
  Time replay_time();
  void forward(Train& train, Time end);
  void forward_copies(const Train& train, Time end);
  void wake_at(Time time);
  void wake();

  EventQueue& events_;
  Rate full_rate_;
  Rate rate_;  ///< What the background leaves.
  Time latency_;
  Server wire_;
  Scheduler* scheduler_ = nullptr;
  Watcher* watcher_ = nullptr;
  std::vector<Input> inputs_;
  std::array<Credits, 3> credits_;
  std::uint32_t buffer_bytes_;
  std::uint32_t waiting_ = 0;
  std::uint64_t arrivals_ = 0;
  std::uint64_t turn_ = 0;
  Stall starved_;  ///< Trains wait, and none has credits.
  Time wake_at_ = kNever;
  std::uint64_t wire_bytes_ = 0;
  std::int64_t background_ = 0;

  Iommu* iommu_ = nullptr;
  Time translated_{};  ///< When the latest train has passed the IOMMU. None overtakes it there.

  std::uint64_t next_error_ = ~std::uint64_t{0};  ///< In wire bytes.
  double bytes_per_error_ = 0;
  Time replay_{};
  Random random_{0};
  std::uint64_t replays_ = 0;
};

}  // namespace peerlane::models::pcie
