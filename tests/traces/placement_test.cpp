#include "traces/placement.hpp"

#include <map>
#include <random>
#include <set>

#include "tests/traces/reading.hpp"

namespace peerlane::traces {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

Trace trace_of_ranges(const std::string& rows) {
  return read_text("operation,volume,offset,length\n" + rows);
}

std::vector<std::uint64_t> placed_offsets(const Trace& trace, const Placement& placement) {
  std::vector<std::uint64_t> offsets;
  for (const Request& request : drain(*trace.cursor()))
    offsets.push_back(placement.offset_of(request));
  return offsets;
}

TEST(Placement, ConcatenatesVolumesThatFit) {
  const Trace trace = trace_of_ranges("r,a,5000,100\nflush,c,,\nw,b,7,1\nr,a,999999999999,0\n");
  const Placement placement(trace, kMiB + 512, 512);
  EXPECT_FALSE(placement.compacted());
  EXPECT_EQ(placed_offsets(trace, placement), (std::vector<std::uint64_t>{5000, 0, kMiB + 7, 0}));
  EXPECT_EQ(placement.end(), kMiB + 512);
}

TEST(Placement, ClosesWideGapsAndKeepsNarrowOnes) {
  const Trace trace =
      trace_of_ranges("r,a,0x10000000000,512\nr,a,0x10000050000,512\nr,a,0x7000000000000,512\n");
  const Placement placement(trace, 2 * kMiB, 512);
  EXPECT_TRUE(placement.compacted());
  EXPECT_EQ(placed_offsets(trace, placement), (std::vector<std::uint64_t>{0, 0x50000, kMiB}));
}

TEST(Placement, RefusalNamesFootprintAndCapacity) {
  const Trace trace = trace_of_ranges("r,a,4095,2\nw,b,0,1\n");
  EXPECT_EQ(Placement(trace, 12288, 4096).end(), 12288U);
  try {
    const Placement placement(trace, 12287, 4096);
    FAIL() << "placed up to " << placement.end();
  } catch (const TraceError& error) {
    EXPECT_TRUE(says(error.what(), {"footprint is 12288", "capacity of 12287"}));
  }
}

TEST(Placement, NeverAliasesAndKeepsOrderAtAnyCapacity) {
  constexpr std::uint64_t kBlock = 512;
  std::mt19937_64 random(2);
  for (int round = 0; round < 60; ++round) {
    std::string rows;
    std::set<std::pair<std::uint64_t, std::uint64_t>> blocks;
    for (int i = 0; i < 40; ++i) {
      const std::uint64_t volume = random() % 3;
      const std::uint64_t offset = (random() % 4 << (10 + round % 48)) + random() % 20'000;
      const std::uint64_t length = 1 + random() % 3000;
      rows += "w," + std::to_string(volume) + ',' + std::to_string(offset) + ',' +
              std::to_string(length) + '\n';
      for (auto b = offset / kBlock; b * kBlock < offset + length; ++b) blocks.emplace(volume, b);
    }
    const Trace trace = trace_of_ranges(rows);
    const std::uint64_t footprint = blocks.size() * kBlock;
    EXPECT_THROW(Placement(trace, footprint - 1, kBlock), TraceError);
    for (const std::uint64_t capacity :
         {footprint, 3 * footprint, 100 * footprint, ~std::uint64_t{0}}) {
      const Placement placement(trace, capacity, kBlock);
      ASSERT_LE(placement.end(), capacity);
      std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint64_t> homes;
      for (const Request& r : drain(*trace.cursor())) {
        const std::uint64_t shift = placement.offset_of(r) - r.offset;
        ASSERT_EQ(shift % kBlock, 0U);
        ASSERT_LE(placement.offset_of(r) + r.length, placement.end());
        for (auto at = r.offset / kBlock * kBlock; at < r.offset + r.length; at += kBlock) {
          ASSERT_EQ(homes.try_emplace({r.volume, at}, at + shift).first->second, at + shift);
        }
      }
      // Homes that rise with the address are all different.
      for (auto next = std::next(homes.begin()); next != homes.end(); ++next) {
        ASSERT_LT(std::prev(next)->second, next->second);
      }
    }
  }
}

}  // namespace
}  // namespace peerlane::traces
