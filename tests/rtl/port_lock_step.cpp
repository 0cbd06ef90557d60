#include <fmt/core.h>

#include <deque>

#include "rtl/adapters/blocks.hpp"
#include "tests/rtl/lock_step.hpp"

namespace peerlane::test {
namespace {

using namespace std::chrono_literals;
using models::Time;
using models::pcie::Channel;
using models::pcie::PacketKind;
using models::pcie::Train;

/// The wire is so slow that the block's few cycles never decide which of two events comes first.
constexpr models::Rate kWire{1000};
constexpr Time kMostDelay = 20us;
constexpr std::uint32_t kPortInputs = 64;

struct PlannedPacket {
  Time arrival{};
  std::uint32_t input = 0;
  PacketKind kind{};
  std::uint32_t bytes = 0;
  bool relaxed = false;
  Time held{};  ///< By the far side, before it returns the credits.
};

/// A channel between given arrivals and a far side that notes what comes, and when.
class PortBench : private Channel::Scheduler {
 public:
  struct Delivery {
    std::size_t packet;
    Time time;
    bool intact;
  };

  PortBench(const std::vector<PlannedPacket>& plan, const models::pcie::FabricConfig& config,
            const rtl::Options& options, std::uint64_t seed)
      : context(seed),
        plan_(plan),
        channel_(context, kWire, 7ms + 123us, config.credits),
        far_side_(context, kWire, {}, 0) {
    for (std::uint32_t input = 0; input < kPortInputs; ++input) channel_.add_input();
    far_side_.schedule_by(*this);
    if (options.enabled)
      blocks_.emplace(context, options).add_switch_ports("switch", {&channel_}, config);
    for (const PlannedPacket& planned : plan) {
      Packet& packet = packets_.emplace_back();
      packet.index = packets_.size() - 1;
      packet.payload = payload_of(packet.index);
      packet.data = packet.payload;
      packet.relaxed = planned.relaxed;
      packet.route = {{{&channel_, planned.input}, {&far_side_, 0}}};
      const bool request = planned.kind == PacketKind::read_request;
      packet.train = {.transfer = &packet,
                      .hop = packet.route.data(),
                      .address = BusAddress{mix(packet.index)},
                      .kind = planned.kind,
                      .bytes = planned.bytes,
                      .packets = 1,
                      .wire_bytes = 24 + (request ? 0 : planned.bytes)};
      context.events.at<&Channel::offer>(planned.arrival, channel_, packet.train);
    }
    context.events.run(models::kNever);
  }

  models::Context context;
  std::vector<Delivery> deliveries;

 private:
  struct Packet : models::pcie::Transfer {
    void done() override {}
    std::size_t index = 0;
    std::vector<std::byte> payload;
    std::array<models::pcie::Hop, 2> route{};
    Train train{};
  };

  [[nodiscard]] std::vector<std::byte> payload_of(std::size_t index) const {
    std::vector<std::uint64_t> words(divide_up(plan_[index].bytes, 8U));
    Random random(index);
    for (std::uint64_t& word : words) word = random.next();
    const auto* first = reinterpret_cast<const std::byte*>(words.data());
    return {first, first + plan_[index].bytes};
  }

  void offer(Train& train) override {
    const auto& packet = static_cast<const Packet&>(*train.transfer);
    deliveries.push_back({packet.index, context.now(), packet.payload == payload_of(packet.index)});
    channel_.return_credits(train, context.now() + plan_[packet.index].held);
  }
  void return_credits(PacketKind /*kind*/, std::uint32_t /*bytes*/, Time /*time*/) override {}

  const std::vector<PlannedPacket>& plan_;
  Channel channel_;
  Channel far_side_;
  std::optional<rtl::Blocks> blocks_;
  std::deque<Packet> packets_;
};

std::string compare_ports(const std::vector<PlannedPacket>& plan,
                          const models::pcie::FabricConfig& config, const rtl::Options& options,
                          std::uint64_t seed) {
  const PortBench model(plan, config, {}, seed);
  const PortBench block(plan, config, options, seed);
  for (const models::Violation& violation : block.context.violations.kept())
    return "broken " + violation.rule + ": " + violation.message;
  if (model.deliveries.size() != plan.size()) return "the model lost packets";
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (i == block.deliveries.size()) return fmt::format("the block sent only {} packets", i);
    const auto& [expected, due, unused] = model.deliveries[i];
    const auto& [packet, time, intact] = block.deliveries[i];
    if (packet != expected)
      return fmt::format("at place {} the model sent {}, the block {}", i, expected, packet);
    if (!intact) return fmt::format("the payload of packet {} changed", packet);
    if (time < due || time > due + kMostDelay)
      return fmt::format("packet {} is {} ps late", packet, (time - due).count());
  }
  return "";
}

}  // namespace

std::string port_in_lock_step(const rtl::Options& options, std::uint64_t seed) {
  Random random(seed);
  models::pcie::FabricConfig config;
  config.max_payload = 128U << random.below(3);
  // From one packet of the largest size up to several.
  config.credits = config.max_payload + 24 + random.below(4 * config.max_payload);
  const Time typical = kWire.time_for(config.max_payload / 2);
  const auto up_to = [&](Time most) { return Time(random.below(most.count())); };
  const std::uint64_t inputs = 1 + random.below(6);

  std::vector<PlannedPacket> plan;
  Time now = 1ms;
  while (plan.size() < 400) {
    // Under stalls, the block would have seen more of a burst than the model when it chooses.
    if (options.stall != 0 || random.below(3) != 0)
      now += up_to(random.below(40) == 0 ? 60 * typical : typical);
    const auto bytes = random.below(4) == 0 ? 16 : 1 + random.below(config.max_payload);
    plan.push_back({.arrival = now,
                    .input = static_cast<std::uint32_t>(random.below(inputs) * (1 + seed % 12)),
                    .kind = static_cast<PacketKind>(random.below(3)),
                    .bytes = static_cast<std::uint32_t>(bytes),
                    .relaxed = random.below(3) == 0,
                    .held = up_to(random.below(8) == 0 ? 40 * typical : 2 * typical)});
  }
  return compare_ports(plan, config, options, seed);
}

std::string flooded_port_in_lock_step(const rtl::Options& options) {
  std::vector<PlannedPacket> plan;
  // The first wave fills the buffer for data, and the second that for headers.
  for (const std::uint32_t bytes : {512, 4})
    plan.insert(plan.end(), bytes == 4 ? 2200 : 1100, {.arrival = 1ms, .bytes = bytes});
  return compare_ports(plan, {.max_payload = 512}, options, 1);
}

}  // namespace peerlane::test
