#include "traces/writers.hpp"

#include <random>

#include "tests/traces/examples.hpp"
#include "tests/traces/reading.hpp"

namespace peerlane::traces {
namespace {

TEST(CsvWriter, KeepsEveryRequestOfEveryFormat) {
  for (const Example& example : examples()) {
    const Trace trace = read_text(example.contents);
    const Trace again = read_text(csv_of(trace));
    EXPECT_EQ(listing(again), example.requests);
    EXPECT_EQ(csv_of(again), csv_of(trace));
    EXPECT_EQ(again.summary().threads, trace.summary().threads);
    EXPECT_EQ(notes_of(again), "");
  }
}

TEST(CsvWriter, AnyNameComesBackAndNoneIsAFormula) {
  constexpr std::string_view kAwkward = "a1=+-@'\",;|# \t\r\n";
  std::mt19937_64 random(4);
  for (int round = 0; round < 300; ++round) {
    std::string name(random() % 6, ' ');
    for (char& c : name) c = kAwkward[random() % kAwkward.size()];
    const Request request{.length = 9, .thread = 7, .think = std::chrono::nanoseconds(round)};
    std::ostringstream out;
    CsvWriter(out, {{name}}, true).write(request);
    SCOPED_TRACE(out.str());
    const Trace trace = read_text(out.str());
    ASSERT_EQ(trace.summary().volumes.at(0).name, name);
    ASSERT_TRUE(drain(*trace.cursor()) == std::vector{request});
    const std::size_t cell = out.str().find_first_not_of('"', out.str().find("read,") + 5);
    ASSERT_TRUE(name.starts_with('"') ||
                std::string_view("=+-@\t\r").find(out.str()[cell]) == std::string::npos);
  }
}

TEST(FioLogWriter, PlacesVolumesOnOneTargetAndSaysWhatChanged) {
  const Trace trace = read_text(
      "time_us,operation,volume,offset,length\n0,w,/dev/sda,1,2\n5,r,b,0,0\n7,f,b,,\n"
      "9,d,b,0,1073741825\n");
  std::ostringstream out;
  const FioLog log = write_fio_log(trace, {.path = "t"}, out);
  EXPECT_EQ(out.str(),
            "fio version 3 iolog\n0 t add\n0 t open\n1 t write 1 2\n8 t sync 0 0\n"
            "10 t trim 1048576 1073741824\n10 t trim 1074790400 1\n10 t close\n");
  EXPECT_EQ(log.target_size, 1074790400U + 4096);
  EXPECT_EQ(log.notes.size(), 3U);
  EXPECT_THROW(write_fio_log(trace, {.path = "my file"}, out), TraceError);
  EXPECT_THROW(write_fio_log(trace, {.capacity = 1 << 20}, out), TraceError);
}

}  // namespace
}  // namespace peerlane::traces
