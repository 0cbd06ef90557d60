#include <fstream>

#include "tests/traces/reading.hpp"

namespace peerlane::traces {
namespace {

TEST(SharedTraces, HaveTheExpectedCounts) {
  PEERLANE_NEEDS_SHARED_FILES();
  const std::filesystem::path folder = test::shared_dir() / "traces";
  std::ifstream expected(folder / "expected.csv");
  std::string row;
  std::getline(expected, row);
  int files = 0;
  for (; expected >> row; ++files) {
    const std::string name = row.substr(0, row.find(','));
    const Trace trace({folder / name});
    const Summary& s = trace.summary();
    EXPECT_EQ(name + ',' + std::to_string(s.reads) + ',' + std::to_string(s.writes) + ',' +
                  std::to_string(s.read_bytes) + ',' + std::to_string(s.write_bytes),
              row);
    EXPECT_EQ(drain(*trace.cursor()).size(), s.requests());
  }
  EXPECT_GE(files, 13);
}

TEST(SampleTraces, SmallOnesHoldTheSameRequests) {
  const std::string folder = PEERLANE_SOURCE_DIR "/traces/samples/";
  const std::vector<Request> mqsim = drain(*Trace({folder + "small.mqsim"}).cursor());
  EXPECT_EQ(mqsim.size(), 40U);
  EXPECT_TRUE(drain(*Trace({folder + "small.msr"}).cursor()) == mqsim);
  EXPECT_TRUE(drain(*Trace({folder + "small.spc"}).cursor()) == mqsim);
}

TEST(SampleTraces, DatabaseHasEveryOperationAndUnalignedWrites) {
  const Trace trace({PEERLANE_SOURCE_DIR "/traces/samples/database.csv"});
  const Summary& s = trace.summary();
  EXPECT_EQ(notes_of(trace), "");
  EXPECT_EQ(s.volumes.size(), 3U);
  EXPECT_GT(std::min({s.reads, s.writes, s.flushes, s.deallocates}), 0U);
  EXPECT_EQ(s.write_alignment_bits & 1, 1U);
}

}  // namespace
}  // namespace peerlane::traces
