#include <gmock/gmock.h>

#include "tests/support/files.hpp"
#include "tests/support/program.hpp"

namespace peerlane::test {
namespace {

const char* const kSample = PEERLANE_SOURCE_DIR "/traces/samples/database.csv";

TEST(Recording, ChangesNothingAndReplaysInTheSameTime) {
  const ScratchDir dir;
  const std::string trace = dir.path() / "scan.csv";
  const Document plain = peerlane_json({"app", "scan", "--rows", "300k", "--threads", "256"});
  const Document recorded =
      peerlane_json({"app", "scan", "--rows", "300k", "--threads", "256", "--record", trace});
  EXPECT_EQ(recorded.number("seconds"), plain.number("seconds"));
  const Document replayed = peerlane_json({"replay", trace, "--thread-order"});
  EXPECT_EQ(replayed.count("requests.reads"), plain.count("requests.reads"));
  EXPECT_EQ(replayed.count("requests.writes"), 0);
  EXPECT_NEAR(replayed.number("seconds") / plain.number("seconds"), 1, 0.1);
}

TEST(Recording, KeepsEveryKindOfRequestOnRealThreads) {
  const ScratchDir dir;
  const std::string trace = dir.path() / "again.csv";
  const Document first = peerlane_json(
      {"replay", kSample, "--depth", "8", "--backend", "hil", "--path", "cpu", "--record", trace});
  const Document again = peerlane_json({"replay", trace, "--thread-order", "--speed", "max",
                                        "--backend", "hil", "--path", "cpu", "--read-back"});
  for (const std::string field : {"reads", "write_bytes", "flushes", "deallocates"})
    EXPECT_EQ(again.count("requests." + field), first.count("requests." + field)) << field;
}

TEST(Recording, SaysWhenItRanOutOfRoom) {
  const ScratchDir dir;
  const std::string trace = dir.path() / "part.csv";
  const Ending ending =
      peerlane({"bench", "--ios", "100", "--record", trace, "--record-limit", "10"});
  EXPECT_EQ(ending.code, 1);
  EXPECT_THAT(ending.out, testing::HasSubstr("first 10 of 100"));
  EXPECT_EQ(peerlane_json({"replay", trace}).count("requests.reads"), 10);
}

TEST(ThreadOrder, ARequestWaitsForItsThreadsLastOneAndItsThinkTime) {
  const ScratchDir dir;
  const std::string trace = dir.write("threads.csv",
                                      "time_ns,operation,volume,offset,length,thread,think_ns\n"
                                      "0,write,v,0,4096,7,0\n"
                                      "1,read,v,0,4096,7,1000000\n"
                                      "2,read,v,8192,4096,900,1500000\n"
                                      "3,read,v,0,4096,7,1000000\n");
  const auto seconds = [&](const char* speed) {
    return peerlane_json({"replay", trace, "--thread-order", "--speed", speed}).number("seconds");
  };
  const double without_thinking = seconds("max");
  EXPECT_GT(without_thinking, 2 * peerlane_json({"replay", trace}).number("seconds"));
  EXPECT_NEAR(seconds("1") - without_thinking, 2e-3, 5e-6);
  EXPECT_NEAR(seconds("2") - without_thinking, 1e-3, 5e-6);
  EXPECT_THAT(peerlane({"replay", kSample, "--thread-order"}).err,
              testing::HasSubstr("thread column"));
}

TEST(CachedReplay, ChecksEveryByteAndHitsMoreInALargerCache) {
  const auto hit_rate = [](const char* size, const char* backend, const char* path) {
    const Document result = peerlane_json({"replay", kSample, "--cache", size, "--depth", "64",
                                           "--read-back", "--backend", backend, "--path", path});
    EXPECT_EQ(result.count("checks.bytes_verified"), result.count("requests.read_bytes"));
    EXPECT_EQ(result.count("checks.bytes_read_back"), result.count("requests.write_bytes"));
    return result.number("cache.hit_rate");
  };
  EXPECT_LT(hit_rate("64k", "sim", "gpu") + 0.05, hit_rate("64M", "sim", "gpu"));
  EXPECT_GT(hit_rate("1M", "hil", "cpu"), 0);
}

}  // namespace
}  // namespace peerlane::test
