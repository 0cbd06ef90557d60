#include <set>

#include "tests/traces/examples.hpp"
#include "tests/traces/reading.hpp"
#include "traces/profile.hpp"

namespace peerlane::traces {
namespace {

TEST(Formats, EachIsDetectedAndRead) {
  std::set<std::string> covered;
  for (const Example& example : examples()) {
    const Trace trace = read_text(example.contents);
    EXPECT_EQ(trace.summary().format, example.format);
    EXPECT_EQ(listing(trace), example.requests) << example.format;
    EXPECT_EQ(listing(read_text(example.contents, {.format = example.format})), example.requests);
    covered.insert(example.format);
  }
  EXPECT_EQ(covered.size(), format_names().size());
}

TEST(Formats, BlktraceOfEitherByteOrder) {
  EXPECT_EQ(listing(read_text(blktrace_example(true))), example_of("blktrace").requests);
}

TEST(Formats, BlockLogsFallBackFromQueueToDispatchToCompletion) {
  const std::string completed = "8,0 0 1 0.1 0 C R 3 + 1 [0]\n";
  const std::string dispatched = completed + "8,0 0 2 0.2 5 D R 2 + 1 [x]\n" + completed;
  const std::string queued = dispatched + "8,0 0 3 0.3 5 Q R 1 + 1 [x]\n" + dispatched;
  EXPECT_EQ(listing(read_text(completed)), "0 R 8,0 1536 512\n");
  EXPECT_EQ(listing(read_text(dispatched)), "0 R 8,0 1024 512\n");
  EXPECT_EQ(listing(read_text(queued)), "0 R 8,0 512 512\n");
  EXPECT_EQ(notes_of(read_text(completed)), "The requests are the 1 completion (C) event.\n");
  EXPECT_TRUE(says(notes_of(read_text(queued)), {"are the 1 queue", "--events", "2 dispatch"}));
  EXPECT_EQ(read_text(queued, {.events = "complete"}).summary().reads, 4U);
  EXPECT_TRUE(says(refusal(completed, {.events = "queue"}), {"no requests", "1 completion"}));
}

TEST(Formats, BlkparseColumnsMayShift) {
  // Some lines have their rwbs where the line before had its event.
  const std::string text =
      "8,0 0 1 0.1 12345  G R 1 + 1 [x]\n8,0 0 2 0.2 12345  Q R 1 + 1 [x]\n"
      "8,0 0 3 0.3 12  Q  W 2 + 1 [x]\n8,0 0 4 0.4 12345  G D 3 + 1 [x]\n"
      "8,0 0 5 0.5 12  Q  R 4 + 1 [x]\n";
  EXPECT_EQ(listing(read_text(text)),
            "0 R 8,0 512 512\n100000000 W 8,0 1024 512\n300000000 R 8,0 2048 512\n");
}

TEST(Formats, WhatIsLeftOutIsSaid) {
  const auto notes = [](const char* name) {
    return notes_of(read_text(example_of(name).contents));
  };
  EXPECT_TRUE(says(notes("blkparse"), {"Left out 1 queue (Q) event with neither"}));
  EXPECT_TRUE(says(notes("dxt"), {"Left out 2 X_MPIIO rows"}));
  EXPECT_TRUE(says(notes("dftracer"), {"Left out 1 call that failed"}));
  EXPECT_TRUE(says(notes("mqsim"), {"nanoseconds", "--time-unit"}));
  EXPECT_TRUE(says(notes_of(read_text(example_of("systor").contents + "1450000001,,,0,0,512\n")),
                   {"Left out 1 row with no operation"}));
  EXPECT_TRUE(says(notes_of(read_text("1 0 0 8 1\n#2 0 0 8 1\n")), {"Left out 1 row that a '#'"}));
}

TEST(Formats, DxtWithOnlyMpiRowsTakesThose) {
  const Trace trace = read_text("X_MPIIO 2 read 0 7 9 0.5 0.6\nX_MPIIO 2 read 1 -1 9 0.7 0.8\n");
  EXPECT_EQ(listing(trace), "0 R unnamed 7 9\n");
  EXPECT_EQ(trace.summary().threads, 3U);
  EXPECT_TRUE(says(notes_of(trace), {"are the X_MPIIO rows", "1 X_MPIIO row with no offset"}));
}

TEST(Csv, CarriesThreadsAndThinkTimes) {
  const Trace trace =
      read_text("operation,offset,length,Thread,think (us)\nr,0,1,4294967295,1.5\n");
  const Request request = drain(*trace.cursor()).at(0);
  EXPECT_EQ(request.thread, 0xffff'ffffU);
  EXPECT_EQ(request.think.count(), 1500);
  EXPECT_EQ(trace.summary().threads, std::uint64_t{1} << 32);
  const Trace named = read_text("operation,offset,length,thread\nr,0,1,main\n");
  EXPECT_EQ(named.summary().threads, 0U);
  EXPECT_TRUE(says(notes_of(named), {"not used: 'thread'"}));
}

TEST(Csv, AMappingCoversAnyTable) {
  const std::string rows = "x,7,GET,2.5,3\ny,9,PUT,4,1\n";
  ReadOptions options{.columns = "time=4,operation=3,offset=2,length=5,volume=1",
                      .operations = "get=read,put=write",
                      .time_unit = "ms",
                      .offset_unit = "4k",
                      .length_unit = "sectors"};
  const std::string expected = "0 R x 28672 1536\n1500000 W y 36864 512\n";
  EXPECT_EQ(listing(read_text(rows, options)), expected);
  options.columns = "time=when,operation=verb,offset=page,length=n,volume=who";
  EXPECT_EQ(listing(read_text("Who,Page,Verb,When,N\n" + rows, options)), expected);
}

TEST(Csv, AnAmbiguousUnitNamesItsOption) {
  const std::string table = "timestamp,op,lba,size\n1,R,2,512\n3,W,4,512\n";
  EXPECT_TRUE(says(refusal(table), {"trace:1", "ambiguous", "--time-unit"}));
  const Trace trace = read_text(table, {.time_unit = "us"});
  EXPECT_EQ(listing(trace), "0 R 0 1024 512\n2000 W 0 2048 512\n");
  EXPECT_TRUE(says(notes_of(trace), {"--offset-unit", "--length-unit"}));
}

TEST(Formats, FiveNumbersThatFitTwoFormatsNameTheOption) {
  const std::string rows = "1540000000;10;128;0;1\n1540000002;20;8;1;0\n";
  EXPECT_TRUE(says(refusal(rows), {"ambiguous", "mqsim", "tencent", "--format"}));
  EXPECT_EQ(read_text(rows, {.format = "Tencent"}).summary().read_bytes, 65536U);
  EXPECT_TRUE(
      says(notes_of(read_text(replaced(rows, ";", ","))), {"taken as tencent", "--format"}));
}

TEST(Formats, SpcWithWholeTimesIsNotInDoubt) {
  const Trace trace = read_text("0,100,4096,r,0\n0,200,4096,w,1.0\n");
  EXPECT_EQ(trace.summary().format, "spc");
  EXPECT_EQ(notes_of(trace), "");
}

TEST(Profile, DescribesLengthsAlignmentOrderAndFootprint) {
  const Profile profile(read_text(
      "time_us,operation,volume,offset,length\n0,r,a,0,4096\n1,w,a,4096,512\n2,r,b,4608,3\n"
      "1000,r,a,100,4097\n1001,r,a,9,0\n1002,d,b,4600,100\n"));
  EXPECT_EQ(profile.transfers, 4U);
  for (const int power : {2, 9, 12, 13}) EXPECT_EQ(profile.by_length.at(power), 1U) << power;
  EXPECT_EQ(profile.aligned_512, 2U);
  EXPECT_EQ(profile.aligned_4096, 1U);
  EXPECT_EQ(profile.sequential, 1U);
  EXPECT_EQ(profile.busiest_millisecond, 3U);
  EXPECT_EQ(profile.footprint, 4608U + 100);
}

}  // namespace
}  // namespace peerlane::traces
