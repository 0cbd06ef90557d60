#include "sim/power/power_loss.hpp"
#include "tests/fs/volumes.hpp"

namespace peerlane::test {
namespace {

/// Threads make random calls and sync often. After a loss of power, each thread's files must be as
/// one of its calls left them, and no earlier than the last call that some sync had covered.
class CrashCampaign {
 public:
  CrashCampaign(const std::string& kind, std::uint64_t seed)
      : options_{.machine = sim::load_machine({.ssd = "980pro"})},  // It has a volatile cache.
        power_(options_),
        pmem_(kind == "pmem"),
        random_(seed) {
    sim::Script script(kOwners);
    std::uint64_t arena_end = noise().size();
    for (std::uint32_t owner = 0; owner < kOwners; ++owner) {
      // No write crosses a chunk, so each is atomic.
      Model model(owner, seed, 24 * kKiB, true);
      history_[owner].push_back(model.snapshot());
      for (std::uint32_t i = 0; i < 80; ++i) {
        script.steps[owner].push_back(model.next(script, arena_end).first);
        history_[owner].push_back(model.snapshot());
      }
    }
    // A small volume, so that freed blocks are soon written again.
    on_volume(
        options_, kind, kBytes, {.clients = kOwners, .arena_bytes = arena_end, .slots = 99},
        [&](sim::Testbed& bed) {
          call(bed.runner, {.call = fs::Call::make_directory}, "/shared");
          power_.begin();
          outcomes_ = bed.runner.run(script);
        },
        200);
    for (std::uint32_t owner = 0; owner < kOwners; ++owner) {
      for (std::size_t i = 0; i < outcomes_[owner].size(); ++i) {
        EXPECT_NE(outcomes_[owner][i].reply.error, fs::Error::volume_full);
        if (script.steps[owner][i].call == fs::Call::sync) syncs_.push_back(outcomes_[owner][i]);
      }
    }
  }

  sim::PowerReport check(std::uint64_t states) {
    return power_.check(
        [&](const sim::CrashState& state) {
          try {
            return judge(state);
          } catch (const InputError& error) {
            return std::string(error.what());
          }
        },
        {.states = states, .seed = random_.next(), .most_failures = 1});
  }

  std::uint64_t interrupted_recoveries = 0;
  bool recovery_drops_its_barrier = false;

 private:
  static constexpr std::uint32_t kOwners = 3;
  static constexpr std::uint64_t kBytes = 3 * kMiB;

  std::string judge(const sim::CrashState& state) {
    MemoryDisk disk(kBytes, [&](std::uint64_t offset, std::span<std::byte> data) {
      pmem_ ? state.read(sim::kPmem, offset, data) : state.read_volume(offset, data);
    });
    for (bool recovered = false; !recovered;) {
      fs::Image image(disk);
      if (image.needs_recovery())
        disk.writes_left = random_.below(2 * image.mark().journal_blocks + 6);
      disk.drops_a_flush = recovery_drops_its_barrier;
      try {
        image.recover();
        recovered = true;
      } catch (const MemoryDisk::PowerCut&) {
        ++interrupted_recoveries;
      }
      disk.lose_power(random_);
    }
    const fs::Image image(disk);
    image.require_sound();
    if (image.needs_recovery()) return "recovery did not end";

    Nanoseconds covered{};
    for (const sim::StepOutcome& sync : syncs_) {
      if (state.reached(sync.end)) covered = greater(covered, sync.start);
    }
    const std::vector<Snapshot> found = snapshots_of(image, kOwners);
    for (std::uint32_t owner = 0; owner < kOwners; ++owner) {
      auto earliest = history_[owner].begin();
      for (const sim::StepOutcome& outcome : outcomes_[owner])
        earliest += outcome.end <= covered ? 1 : 0;
      if (std::find(earliest, history_[owner].end(), found[owner]) == history_[owner].end())
        return "the files of thread " + std::to_string(owner) + " lack what was synced";
    }
    return "";
  }

  sim::RunOptions options_;
  sim::PowerLoss power_;
  bool pmem_;
  Random random_;
  std::array<std::vector<Snapshot>, kOwners> history_;  ///< Before the first step, and after each.
  sim::StepOutcomes outcomes_;
  std::vector<sim::StepOutcome> syncs_;
};

void survive_power_loss(const std::string& kind) {
  std::uint64_t states = 0;
  std::uint64_t interrupted = 0;
  for (std::uint64_t seed = 1; states < (full_campaign() ? 100'000 : 10'000); ++seed) {
    CrashCampaign campaign(kind, seed);
    const sim::PowerReport report = campaign.check(2000);
    ASSERT_TRUE(report.failures.empty()) << "seed " << seed << ": " << report.failures[0].message;
    ASSERT_GT(report.states, 100);
    states += report.states;
    interrupted += campaign.interrupted_recoveries;
  }
  EXPECT_GT(interrupted, states / 20);
  std::cout << states << " states, " << interrupted << " interrupted recoveries\n";
}

TEST(FsPowerLoss, KeepsEverySyncedByteOnNvme) {
  survive_power_loss("nvme");
}

TEST(FsPowerLoss, KeepsEverySyncedByteOnPmem) {
  survive_power_loss("pmem");
}

TEST(FsMutants, ARecoveryWithoutItsBarrierIsCaught) {
  CrashCampaign campaign("nvme", 1);
  campaign.recovery_drops_its_barrier = true;
  EXPECT_FALSE(campaign.check(2000).failures.empty());
}

}  // namespace
}  // namespace peerlane::test
