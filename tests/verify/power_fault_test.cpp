#include <gmock/gmock.h>

#include <set>

#include "sim/verify/commit_kernel.hpp"
#include "sim/verify/fixture.hpp"

namespace peerlane {
namespace {

/// One thread commits versions of a record, with two writes and two flushes for each.
class PowerFault : public MachineTest {
 protected:
  static constexpr std::uint32_t kVersions = 4;

  /// The versions that the record's header may hold once the power is gone.
  static std::set<std::uint64_t> versions_left(Trial& trial) {
    nvme::Array& array = trial.array();
    const gpu::Memory times = trial.host().allocate_array<Nanoseconds>(kVersions);
    trial.store(0, 0, std::vector<std::byte>(512));
    trial.record_writes();
    trial.host().start(gpu::Grid::covering(1), sim::Commits{.volume = array.make_volume({}),
                                                            .buffer = array.make_buffer(512),
                                                            .unit = 512,
                                                            .record = 512,
                                                            .threads = 1,
                                                            .versions = kVersions,
                                                            .committed = times.as<Nanoseconds>()});
    std::set<std::uint64_t> versions;
    trial.lose_power([&](const sim::CrashState& state) {
      std::uint64_t version = 0;
      state.read_volume(0, std::as_writable_bytes(std::span(&version, 1)));
      versions.insert(version);
      return "";
    });
    return versions;
  }
};

TEST_F(PowerFault, LeavesOnlyTheStatesOfItsMoment) {
  set("ssd.part=980pro");
  run([](Trial& trial) { EXPECT_THAT(versions_left(trial), testing::ElementsAre(0, 1, 2, 3, 4)); });
  // That is the Flush after the second header.
  set("faults.power_loss=#8");
  run([](Trial& trial) {
    EXPECT_THAT(versions_left(trial), testing::ElementsAre(1, 2));
    EXPECT_NE(trial.array().failure(), "");
  });
}

TEST_F(PowerFault, TakesEveryDrive) {
  set("ssd.count=2");
  set("faults.drive=ssd0");
  set("faults.power_loss=#1");
  run([](Trial& trial) {
    EXPECT_NE(trial.drive(1).read_register(0), ~0U);
    EXPECT_THAT(versions_left(trial), testing::ElementsAre(0));
    EXPECT_EQ(trial.drive(1).read_register(0), ~0U);
  });
}

}  // namespace
}  // namespace peerlane
