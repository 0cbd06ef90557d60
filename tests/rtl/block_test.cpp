// Each block by itself: against its C++ model, with bugs planted in it, and its coverage.

#include <gmock/gmock.h>

#include <map>

#include "tests/rtl/lock_step.hpp"
#include "tests/support/files.hpp"

namespace peerlane::test {
namespace {

/// A third of the seeds hold nothing up, and the others each stream in 30% or 60% of cycles.
rtl::Options with_back_pressure(rtl::Options options, std::uint64_t seed) {
  options.enabled = true;
  options.stall = 0.3 * static_cast<double>(seed / 2 % 3);
  return options;
}

std::string lock_step(const std::string& role, const rtl::Options& options, std::uint64_t seed) {
  const rtl::Options stalled = with_back_pressure(options, seed);
  if (role == "switch_port") return port_in_lock_step(stalled, seed);
  const std::string difference = queues_in_lock_step(stalled, seed);
  return difference.empty() ? walks_in_lock_step(stalled, seed) : difference;
}

rtl::Options test_build_of(const std::string& role) {
  return {.blocks = {PEERLANE_BLOCKS "/" + role + "_mutants.so"}};
}

class RtlBlock : public testing::TestWithParam<std::string> {};

TEST_P(RtlBlock, KeepsInLockStepWithItsModel) {
  for (std::uint64_t seed = 1; seed <= (full_campaign() ? 2000 : 60); ++seed)
    ASSERT_EQ(lock_step(GetParam(), {}, seed), "") << "seed " << seed;
}

TEST_P(RtlBlock, HasEveryMutantCaught) {
  // These show that each of the adapters' rules trips. For the others any difference will do.
  const std::map<std::string, std::string> rules{{"full_queue_overwritten", "rtl.assertion"},
                                                 {"read_passes_a_write", "rtl.assertion"},
                                                 {"list_pointer_taken_for_data", "rtl.pages"},
                                                 {"clock_never_released", "rtl.stuck"},
                                                 {"message_withdrawn", "rtl.handshake"},
                                                 {"credits_not_charged", "rtl.credits"},
                                                 {"header_altered", "rtl.packet"}};
  std::ifstream table(PEERLANE_SOURCE_DIR "/tests/rtl/mutants.toml");
  const std::string heading = "[" + GetParam() + ".";
  int mutants = 0;
  for (std::string line; std::getline(table, line);) {
    if (!line.starts_with(heading)) continue;
    const std::string name = line.substr(heading.size(), line.size() - heading.size() - 1);
    const std::string rule = rules.contains(name) ? rules.at(name) : "";
    rtl::Options options = test_build_of(GetParam());
    options.plusargs = {"+" + name};
    std::string finding;
    bool caught = false;
    for (std::uint64_t seed = 1; seed <= 12 && !caught; ++seed) {
      finding = lock_step(GetParam(), options, seed);
      caught = !finding.empty() && finding.find(rule) != std::string::npos;
    }
    EXPECT_TRUE(caught) << name << " survived " << rule;
    std::cout << name << ": " << finding << '\n';
    ++mutants;
  }
  EXPECT_GE(mutants, 8);
}

/// Adds the counts of one of Verilator's files to `hits`, by "file:line:column".
void add_coverage(const std::filesystem::path& file, std::map<std::string, std::uint64_t>& hits) {
  std::ifstream points(file);
  for (std::string line; std::getline(points, line);) {
    if (!line.starts_with("C ")) continue;
    const auto field = [&](const std::string& key) {
      const std::size_t start = line.find('\1' + key + '\2') + key.size() + 2;
      return line.substr(start, line.find_first_of("\1'", start) - start);
    };
    const std::string source = std::filesystem::path(field("f")).filename();
    hits[source + ":" + field("l") + ":" + field("n") + " " + field("o")] +=
        std::stoull(line.substr(line.rfind(' ')));
  }
}

TEST_P(RtlBlock, IsCoveredByTheLockStepTest) {
  std::map<std::string, std::uint64_t> hits;
  // With no mutant chosen, the build that holds them passes the seeds that catch them.
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    const ScratchDir folder;
    rtl::Options options = test_build_of(GetParam());
    options.coverage = folder.path();
    ASSERT_EQ(lock_step(GetParam(), options, seed), "") << "seed " << seed;
    for (const auto& file : std::filesystem::directory_iterator(folder.path()))
      add_coverage(file, hits);
  }
  std::vector<std::string> missed;
  for (const auto& [point, count] : hits) {
    if (count == 0) missed.push_back(point);
  }
  std::cout << hits.size() - missed.size() << " of " << hits.size() << " points were reached\n";
  EXPECT_GT(hits.size(), 30U);
  EXPECT_LE(missed.size(), hits.size() / 20);
  // The engine never pushes to and pops from a list memory at once, as the port does. Verilator
  // 5.006 does not count the end of a deletion, whose notices the lock-step test compares.
  const std::vector<testing::Matcher<std::string>> explained{
      testing::MatchesRegex("shared_fifo.sv:.* else"),
      testing::MatchesRegex("nvme_submission.sv:.* if")};
  EXPECT_THAT(missed, testing::IsSubsetOf(explained));
}

INSTANTIATE_TEST_SUITE_P(, RtlBlock, testing::Values("queue_engine", "switch_port"),
                         [](const auto& test) { return test.param; });

TEST(RtlPort, HoldsItsInputUpWhenFull) {
  EXPECT_EQ(flooded_port_in_lock_step({.enabled = true}), "");
}

}  // namespace
}  // namespace peerlane::test
