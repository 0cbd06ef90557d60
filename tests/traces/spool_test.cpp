#include "traces/spool.hpp"

#include <algorithm>
#include <random>

#include "tests/traces/reading.hpp"

namespace peerlane::traces {
namespace {

TEST(Spool, SortsStablyThroughAnyNumberOfMerges) {
  std::mt19937_64 random(1);
  for (const std::size_t count : {0, 1, 3, 4, 5, 8, 257, 20'000}) {
    Spool spool(Spool::Order::time, 4);
    std::vector<Request> expected;
    for (std::size_t i = 0; i < count; ++i) {
      expected.push_back({.time = std::chrono::nanoseconds(random() % 50), .offset = i});
      spool.add(expected.back());
    }
    spool.finish();
    std::stable_sort(expected.begin(), expected.end(),
                     [](const Request& a, const Request& b) { return a.time < b.time; });
    EXPECT_TRUE(drain(*spool.cursor()) == expected) << count;
  }
}

TEST(Spool, FindsTheFloorInMemoryAndInItsFile) {
  for (const std::size_t batch : {4, 100, 5000}) {
    Spool spool(Spool::Order::address, batch);
    for (std::uint32_t i = 0; i < 2000; ++i) spool.add({.offset = i / 2 * 3, .volume = i % 2});
    spool.finish();
    for (std::uint32_t i = 0; i < 6000; ++i) {
      const Request found = spool.floor({.offset = i / 2, .volume = i % 2});
      ASSERT_TRUE(found == (Request{.offset = i / 6 * 3, .volume = i % 2})) << batch << ' ' << i;
    }
  }
}

TEST(Spool, ServesSeveralPassesAtOnce) {
  Spool spool(Spool::Order::time, 16);
  for (std::uint64_t i = 0; i < 2000; ++i) spool.add({.offset = i});
  spool.finish();
  const auto ahead = spool.cursor();
  for (int i = 0; i < 1000; ++i) ahead->next();
  EXPECT_EQ(drain(*spool.cursor()).size(), 2000U);
  EXPECT_EQ(drain(*ahead).front().offset, 1000U);
}

TEST(SpoolDeathTest, LeavesNoFileAndNamesAFolderThatItCannotUse) {
  const test::ScratchDir scratch;
  const auto spill_into = [](const std::filesystem::path& folder) {
    setenv("TMPDIR", folder.c_str(), 1);
    Spool spool(Spool::Order::time, 1);
    try {
      for (int i = 0; i < 3; ++i) spool.add({});
    } catch (const TraceError& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(2);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(spill_into(scratch.path()), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  EXPECT_EXIT(spill_into(scratch.path() / "absent"), testing::ExitedWithCode(2), "absent.*TMPDIR");
}

}  // namespace
}  // namespace peerlane::traces
