#include <gtest/gtest.h>

#include <cstring>
#include <deque>

#include "models/pcie/fabric.hpp"
#include "sim/checks/pattern_recipe.hpp"
#include "tests/support/files.hpp"

namespace peerlane::models::pcie {
namespace {

constexpr std::uint64_t kDeviceBytes = 64 * kKiB;

struct Device : Target {
  explicit Device(Endpoint& own) : endpoint(own), base(own.claim(kDeviceBytes, *this)) {}
  bool read(const Endpoint& /*requester*/, BusAddress address, std::span<std::byte> data) override {
    std::memcpy(data.data(), &memory.at(raw(address) - raw(base)), data.size());
    served += data.size();
    return true;
  }
  bool write(const Endpoint& /*requester*/, BusAddress address,
             std::span<const std::byte> data) override {
    if (raw(address) - raw(base) >= kDeviceBytes) return false;
    std::memcpy(&memory[raw(address) - raw(base)], data.data(), data.size());
    served += data.size();
    return true;
  }

  Endpoint& endpoint;
  BusAddress base;
  std::vector<std::byte> memory = std::vector<std::byte>(kDeviceBytes);
  std::uint64_t served = 0;
};

/// Repeats one transfer.
struct Flow : Transfer {
  void done() override {
    ended = context->now();
    waited += ended - began;
    if (--left != 0) begin();
  }
  void begin() {
    began = context->now();
    from->start(*this);
  }
  [[nodiscard]] double bytes_per_second() const { return total / to_seconds(ended); }

  Context* context = nullptr;
  Endpoint* from = nullptr;
  std::vector<std::byte> buffer;
  std::uint32_t left = 0;
  double total = 0;
  Time began{}, ended{}, waited{};
};

/// Device 0 is the host.
struct Tree {
  explicit Tree(const FabricConfig& links = {}, const RootConfig& root = {})
      : fabric(context, links, root) {
    devices.emplace_back(fabric.host());
  }
  Device& add(const LinkConfig& link = {}, const EndpointConfig& config = {}) {
    return devices.emplace_back(
        fabric.add_endpoint("d" + std::to_string(devices.size()), link, config));
  }
  Flow& start(Device& from, BusAddress to, bool write, std::uint32_t bytes, std::uint32_t count = 1,
              bool relaxed = false) {
    Flow& flow = flows.emplace_back();
    flow.context = &context;
    flow.from = &from.endpoint;
    flow.write = write;
    flow.relaxed = relaxed;
    flow.address = to;
    flow.buffer.assign(bytes, static_cast<std::byte>(flows.size()));
    flow.data = flow.buffer;
    flow.left = count;
    flow.total = static_cast<double>(bytes) * count;
    flow.begin();
    return flow;
  }
  void run() { context.events.run(kNever); }
  double meter(const std::string& owner, const std::string& name) const {
    for (const Meters::Meter& one : context.meters.all()) {
      if (one.owner == owner && one.name == name) return one.read(context.now());
    }
    throw std::out_of_range(name);
  }

  Context context{1};
  Fabric fabric;
  std::deque<Device> devices;
  std::deque<Flow> flows;
};

TEST(Fabric, DeliversAFormulasBytesWhetherOrNotTheyAreMadeInPlace) {
  struct Maker : Device {
    using Device::Device;
    bool make(BusAddress address, std::uint32_t bytes, const Formula& formula) override {
      formula.make({&memory.at(raw(address) - raw(base)), bytes});
      return true;
    }
  };
  const sim::PatternRecipe recipe(2);
  const Formula formula{&recipe, 8 * kKiB, 5};
  std::vector<std::byte> expected(4 * kKiB);
  formula.make(expected);
  for (const std::uint32_t train : {1, 5, 16}) {
    Tree tree({.max_payload = 256, .train = train});
    Device& from = tree.add();
    Device& plain = tree.add();
    Maker maker(tree.fabric.add_endpoint("maker", {}, {}));
    for (Device* to : {&plain, static_cast<Device*>(&maker)}) {
      tree.start(from, to->base, true, expected.size()).formula = formula;
      tree.run();
      EXPECT_TRUE(std::ranges::equal(std::span(to->memory).first(expected.size()), expected));
    }
    EXPECT_EQ(maker.served, train == 16 ? 0 : expected.size());
  }
}

void check_random_tree(std::uint64_t seed) {
  Random random(seed);
  const auto below = [&](std::uint64_t bound) {
    return static_cast<std::uint32_t>(random.below(bound));
  };
  const FabricConfig links{.max_payload = 128U << below(6),
                           .credits = 9 * kKiB << below(3),
                           .train = 1U << below(6),
                           .bit_error_rate = below(4) == 0 ? 1e-5 : 0};
  const RootConfig root{.peer_bandwidth = Rate(2e9 * (1 + below(32))),
                        .sockets = 1 + below(3),
                        .iommu = {.enabled = below(3) == 0, .entries = 1 + below(16)}};
  Tree tree(links, root);
  std::vector<std::string> parents;
  parents.reserve(root.sockets);
  for (std::uint32_t socket = 0; socket < root.sockets; ++socket)
    parents.push_back(root_name(socket));
  std::vector<std::pair<std::string, Rate>> rates;
  const auto place = [&](const std::string& name) {
    LinkConfig link{parents[below(parents.size())], 1 + below(6), 1U << below(5)};
    rates.emplace_back(name, packet_rate(links, link));
    return link;
  };
  for (std::uint32_t left = below(6); left != 0; --left) {
    const std::string name = "s" + std::to_string(left);
    tree.fabric.add_switch(name, {.link = place(name), .acs_redirect = below(3) == 0});
    parents.push_back(name);
  }
  for (std::uint32_t left = 2 + below(7); left != 0; --left) {
    tree.add(place("d" + std::to_string(tree.devices.size())),
             {.max_read_request = 128U << below(6),
              .tags = 1U << below(8),
              .max_completion = 64U << below(4)});
  }
  double asked = 0;
  for (std::uint32_t left = 1 + below(24); left != 0; --left) {
    const std::uint32_t bytes = 1 + below(1U << below(15));
    Device& from = tree.devices[below(tree.devices.size())];
    const BusAddress to = tree.devices[below(tree.devices.size())].base;
    const BusAddress address = to + below(kDeviceBytes - bytes);
    const bool write = below(2) == 0;
    const std::uint32_t count = 1 + below(12);
    asked += tree.start(from, address, write, bytes, count, below(2) == 0).total;
  }

  // Little's law: the transfers in flight, summed over time, are the sum of their latencies.
  Time present{};
  for (Time next; (next = tree.context.events.next()) != kNever; tree.context.events.run(next)) {
    for (const Flow& flow : tree.flows)
      present += flow.left != 0 ? next - tree.context.now() : Time{};
  }
  Time waited{};
  for (const Flow& flow : tree.flows) {
    ASSERT_EQ(flow.left, 0) << "deadlock";
    EXPECT_FALSE(flow.failed);
    waited += flow.waited;
  }
  EXPECT_EQ(present, waited);
  EXPECT_EQ(tree.fabric.trains_under_way(), 0);
  double served = 0;
  for (const Device& device : tree.devices) served += static_cast<double>(device.served);
  EXPECT_EQ(served, asked);
  for (const auto& [name, rate] : rates) {
    for (const char* way : {"wire_bytes_in", "wire_bytes_out"})
      EXPECT_LE(tree.meter(name, way), rate.per_second() * to_seconds(tree.context.now()));
  }
}

TEST(Fabric, RandomTreesConserveBytesKeepTheirRatesAndNeverDeadlock) {
  for (std::uint64_t seed = 0; seed < (test::full_campaign() ? 20'000 : 300) && !HasFailure();
       ++seed) {
    SCOPED_TRACE(seed);
    check_random_tree(seed);
  }
}

TEST(Fabric, WireBytesFollowThePacketLimits) {
  Tree tree({.max_payload = 256}, {.endpoint = {.max_completion = 64}});
  Device& card = tree.add({}, {.max_read_request = 512});
  tree.start(card, tree.devices[0].base, true, 1024);
  tree.start(card, tree.devices[0].base, false, 1024);
  tree.run();
  EXPECT_EQ(tree.meter("d1", "wire_bytes_out"), 1024 + 4 * 24 + 2 * 24);
  EXPECT_EQ(tree.meter("d1", "wire_bytes_in"), 1024 + 16 * 20);
  EXPECT_EQ(tree.flows[1].buffer, tree.flows[0].buffer) << "a read passed a write";
}

TEST(Fabric, TagsLimitReads) {
  Tree tree;
  const Flow& flow =
      tree.start(tree.add({}, {.tags = 2}), tree.devices[0].base, false, kDeviceBytes);
  tree.run();
  EXPECT_LT(flow.bytes_per_second(), 2 * 512 / 500e-9);
  EXPECT_GT(tree.meter("d1", "reads: no tags"), 0.9 * to_seconds(flow.ended));
}

TEST(Fabric, ASwitchSharesALinkFairlyAndHoldsSendersBack) {
  Tree tree;
  tree.fabric.add_switch("s", {.link = {.lanes = 2}});
  const Flow& wide =
      tree.start(tree.add({"s", 4, 16}), tree.devices[0].base, true, kDeviceBytes, 16);
  const Flow& narrow =
      tree.start(tree.add({"s", 4, 4}), tree.devices[0].base, true, kDeviceBytes, 16);
  tree.run();
  EXPECT_NEAR(wide.bytes_per_second() / narrow.bytes_per_second(), 1, 0.05);
  EXPECT_GT(tree.meter("d1", "link, outbound: no credits"), 0.3 * to_seconds(wide.ended));
}

TEST(Fabric, OnlyRelaxedCompletionsPassBlockedWrites) {
  const auto read_time = [](bool relaxed) {
    Tree tree;
    Device& writer = tree.add();
    tree.start(writer, tree.add({.generation = 1, .lanes = 1}).base, true, kDeviceBytes);
    tree.start(writer, tree.devices[2].base, true, kDeviceBytes);
    const Flow& read = tree.start(tree.devices[0], writer.base, false, 64, 1, relaxed);
    tree.run();
    return read.ended;
  };
  EXPECT_LT(read_time(true), 5us);
  EXPECT_GT(read_time(false), 100us);
}

TEST(Fabric, AcsRedirectHalvesTwoWayPeerTraffic) {
  const auto speed = [](bool redirect) {
    Tree tree;
    tree.fabric.add_switch("s", {.acs_redirect = redirect});
    Device& a = tree.add({"s"});
    Device& b = tree.add({"s"});
    for (int i = 0; i < 2; ++i) {
      tree.start(a, b.base, true, kDeviceBytes, 16);
      tree.start(b, a.base, true, kDeviceBytes, 16);
    }
    tree.run();
    return 1 / to_seconds(tree.context.now());
  };
  EXPECT_NEAR(speed(true) / speed(false), 0.5, 0.02);
}

TEST(Fabric, TheRootComplexLimitsOrRefusesPeers) {
  Tree tree({}, {.peer_traffic = PeerTraffic::writes, .peer_bandwidth = Rate(2.8e9)});
  Device& a = tree.add();
  Device& b = tree.add();
  const Flow& write = tree.start(a, b.base, true, kDeviceBytes, 8);
  tree.run();
  EXPECT_NEAR(write.bytes_per_second(), 2.56e9, 0.1e9);
  EXPECT_EQ(tree.fabric.reach(a.endpoint, b.endpoint), PeerTraffic::writes);

  Tree closed({}, {.peer_traffic = PeerTraffic::none});
  Device& c = closed.add();
  const Flow& refused = closed.start(c, closed.add().base, true, 64);
  closed.run();
  EXPECT_TRUE(refused.failed);
  EXPECT_EQ(closed.context.violations.kept().at(0).rule, "pcie.peer_unsupported");
}

TEST(Fabric, ReplaysAndPollsCostTimeAndNoData) {
  const auto time = [](double error_rate, std::int64_t polls) {
    Tree tree({.bit_error_rate = error_rate});
    Device& card = tree.add();
    card.endpoint.poll_host(polls, 32);
    const Flow& flow = tree.start(card, tree.devices[0].base, true, kDeviceBytes, 32);
    tree.run();
    EXPECT_EQ(tree.devices[0].memory, flow.buffer);
    if (error_rate != 0) {
      EXPECT_NEAR(tree.meter("d1", "replays_out"),
                  8 * error_rate * tree.meter("d1", "wire_bytes_out"), 60);
    }
    return to_seconds(flow.ended);
  };
  EXPECT_GT(time(1e-5, 0), 1.1 * time(0, 0));
  EXPECT_GT(time(0, 300'000'000), 1.2 * time(0, 0));
}

/// Counts the events.
std::uint64_t run_counted(Tree& tree) {
  std::uint64_t events = 0;
  while (!tree.context.events.run(kNever, 1)) ++events;
  return events;
}

TEST(Fabric, BookingAheadSavesEventsAndMovesNoTime) {
  std::array<std::uint64_t, 2> events{};
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    std::array<std::vector<Time>, 2> times;
    for (const bool books : {false, true}) {
      Random random(seed);
      const auto link = [&](const char* parent) {
        return LinkConfig{parent, static_cast<std::uint32_t>(3 + random.below(3)),
                          2U << random.below(4)};
      };
      Tree tree({.credits = 9 * kKiB << random.below(4), .book_ahead = books});
      tree.fabric.add_switch("s", {.link = link("root")});
      Device& from = tree.add(link("s"));
      const Device& to = tree.add(link(seed % 2 == 0 ? "s" : "root"));
      for (std::uint64_t left = 1 + random.below(5); left != 0; --left)
        tree.start(from, to.base, random.below(2) == 0, 1 + random.below(6000), 3000);
      events[books ? 1 : 0] += run_counted(tree);
      for (const Flow& flow : tree.flows) times[books ? 1 : 0].push_back(flow.waited);
    }
    EXPECT_EQ(times[0], times[1]) << seed;
  }
  EXPECT_LT(events[1], events[0] * 3 / 4);
}

TEST(Fabric, ARareSenderWaitsOnlyOnceForWhatAnotherHasBooked) {
  const auto latencies = [](bool books) {
    Tree tree({.book_ahead = books});
    tree.fabric.add_switch("s", {});
    Device& heavy = tree.add({"s", 4, 4});
    Device& rare = tree.add({"s", 4, 4});
    const Device& to = tree.add({"s"});
    std::vector<Time> waits;
    // Bursts of six trains. Every 300th has the rare sender in its midst.
    for (int burst = 1; burst <= 1500; ++burst) {
      const Time start = tree.context.now();
      tree.start(heavy, to.base, true, 24 * kKiB);
      tree.context.events.run(start + 200ns);
      const Flow* flow = burst % 300 == 0 ? &tree.start(rare, to.base, true, 64) : nullptr;
      tree.context.events.run(start + 10us);
      if (flow != nullptr) waits.push_back(flow->waited);
    }
    return waits;
  };
  const std::vector<Time> exact = latencies(false);
  const std::vector<Time> booked = latencies(true);
  int late = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    EXPECT_LT(booked[i], exact[i] + 5us);
    late += booked[i] != exact[i] ? 1 : 0;
  }
  EXPECT_GT(booked[0], exact[0] + 1us);
  EXPECT_EQ(late, 1);
}

TEST(Fabric, MulticastCrossesEachLinkOnce) {
  Tree tree;
  tree.fabric.add_switch("s", {});
  tree.fabric.add_switch("t", {.link = {"s"}});
  Device& drive = tree.add({"s"});
  std::vector<BusAddress> members;
  for (const char* parent : {"s", "t", "root", "t"})
    members.push_back(tree.add({parent}).base + 4096 * members.size());
  const Flow& flow = tree.start(drive, tree.fabric.add_multicast(8192, members) + 256, true, 4096);
  tree.run();
  EXPECT_EQ(flow.left, 0);
  for (std::size_t i = 0; i < members.size(); ++i)
    EXPECT_EQ(std::memcmp(&tree.devices[2 + i].memory[4096 * i + 256], flow.buffer.data(), 4096),
              0);
  EXPECT_EQ(tree.meter("d1", "wire_bytes_out"), 16 * 280);
  EXPECT_EQ(tree.meter("t", "wire_bytes_in"), 16 * 280);
}

}  // namespace
}  // namespace peerlane::models::pcie
