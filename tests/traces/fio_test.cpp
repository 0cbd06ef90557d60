// Job files and logs, partly against the real fio.
#include <map>
#include <set>

#include "tests/traces/reading.hpp"

namespace peerlane::traces {
namespace {

/// The requests without their times.
std::multiset<std::string> ranges_of(const Trace& trace) {
  std::multiset<std::string> ranges;
  std::istringstream lines(listing(trace));
  for (std::string line; std::getline(lines, line);) ranges.insert(line.substr(line.find(' ')));
  return ranges;
}

std::vector<Request> job_requests(const std::string& options) {
  return drain(*read_text("[job]\n" + replaced(options, " ", "\n")).cursor());
}

TEST(RealFio, MakesTheSameRequestsFromAJobFile) {
  const test::ScratchDir scratch;
  // These leave nothing to chance but the order.
  const std::vector<std::string> jobs = {
      "rw=randread size=1m",
      "rw=write bs=4k,12k size=100k offset=8k",
      "rw=read:8k size=96k io_size=32k",
      "rw=randwrite bs=4KiB size=40kib loops=3",
      "rw=trim kb_base=1000 bs=1k size=10ki",
      "rw=rw rwmixwrite=100 size=16k io_size=40k",
      "rw=read size=1m number_ios=7",
      "rw=read size=64k nrfiles=4",
      "rw=write filesize=32k filename=p:q",
  };
  std::string command = "fio --output=out";
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const std::string name = std::to_string(i);
    command += ' ' + scratch.write(name, "[job]\nioengine=null\nthread\nwrite_iolog=log" + name +
                                             '\n' + replaced(jobs[i], " ", "\n") + '\n');
  }
  ASSERT_TRUE(run_in(scratch, command));
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_EQ(ranges_of(Trace({scratch.path() / std::to_string(i)})),
              ranges_of(Trace({scratch.path() / ("log" + std::to_string(i))})))
        << jobs[i];
  }
}

TEST(RealFio, ReplaysOurLog) {
  const test::ScratchDir scratch;
  // Versions of fio differ on a trim in a log, so the sample's one becomes a read.
  const Trace trace = read_text(replaced(
      contents_of(PEERLANE_SOURCE_DIR "/traces/samples/database.csv"), "deallocate", "read"));
  std::ostringstream out;
  const FioLog log = write_fio_log(trace, {.path = "0", .capacity = 64 << 20}, out);
  scratch.write("ours", out.str());
  std::filesystem::resize_file(scratch.write("0", ""), log.target_size);
  ASSERT_TRUE(run_in(
      scratch,
      "fio --name=replay --read_iolog=ours --write_lat_log=done --log_offset=1 --output=out"))
      << contents_of(scratch.path() / "out");
  // fio's latency log has a row for each read and write that it did.
  const Trace done({scratch.path() / "done_lat.1.log"},
                   {.columns = "operation=3,length=4,offset=5", .operations = "0=read,1=write"});
  EXPECT_TRUE(ranges_of(done) == ranges_of(read_text(replaced(out.str(), "sync 0 0", "open"))));
  EXPECT_EQ(done.summary().read_bytes, trace.summary().read_bytes);
  EXPECT_EQ(done.summary().write_bytes, trace.summary().write_bytes);
}

TEST(FioJob, IsAFunctionOfTheSeed) {
  const std::string job = "[job]\nrw=randrw\nsize=1m\n";
  EXPECT_EQ(listing(read_text(job)), listing(read_text(job)));
  EXPECT_NE(listing(read_text(job)), listing(read_text(job, {.seed = 2})));
}

TEST(FioJob, MixesDirectionsAndSizesAsAsked) {
  std::map<std::uint64_t, int> counts;
  for (const Request& request : job_requests(
           "rw=randrw rwmixread=70 bssplit=4k/50:64k/:1m/,512/100 size=1t number_ios=10000")) {
    ++counts[request.length];
    ASSERT_EQ(request.operation == Operation::write, request.length == 512);
  }
  EXPECT_NEAR(counts[512], 3000, 200);
  EXPECT_NEAR(counts[4096], 3500, 200);
  EXPECT_NEAR(counts[1 << 20], 1750, 200);
  std::set<std::uint64_t> lengths;
  for (const Request& request : job_requests("bsrange=2k-6k size=1m"))
    lengths.insert(request.length);
  EXPECT_EQ(lengths, (std::set<std::uint64_t>{2048, 4096, 6144}));
}

TEST(FioJob, SkewsItsOffsets) {
  const auto hottest = [](const std::string& spread) {
    std::map<std::uint64_t, int> counts;
    int most = 0;
    for (const Request& request : job_requests("rw=randread size=400k loops=100 " + spread)) {
      most = std::max(most, ++counts[request.offset]);
    }
    return most;
  };
  EXPECT_EQ(hottest(""), 100);
  EXPECT_NEAR(hottest("norandommap"), 130, 25);
  // Of 10,000 draws from 100 blocks: 1 / (sum of r^-1.2) and 0.01^(log 0.8 / log 0.2) of them.
  EXPECT_NEAR(hottest("random_distribution=zipf:1.2"), 2775, 300);
  EXPECT_NEAR(hottest("random_distribution=pareto:0.2"), 5281, 200);
}

TEST(FioJob, RatesAndThinkTimesGiveTimes) {
  const std::vector<Request> paced = job_requests("size=8k time_based runtime=2 rate=12k");
  ASSERT_EQ(paced.size(), 6U);
  EXPECT_EQ(paced[3].time, std::chrono::seconds(1));
  EXPECT_NEAR(
      job_requests("size=8k time_based runtime=500ms rate_iops=10000 rate_process=poisson").size(),
      5000, 300);
  const std::vector<Request> thinking = job_requests("size=12k thinktime=30 thinktime_blocks=2");
  EXPECT_EQ(thinking.at(1).think.count(), 0);
  EXPECT_EQ(thinking.at(2).think.count(), 30'000);
  EXPECT_EQ(thinking.at(2).time.count(), 30'000);
}

TEST(FioJob, ClonesTakeTurnsByTheirDepth) {
  const Trace trace = read_text(
      "[job]\nioengine=libaio\niodepth=2\nnumjobs=2\nfilename=f\nbs=1\nsize=3\noffset_increment="
      "10\n");
  EXPECT_EQ(listing(trace),
            "0 R f 0 1\n0 R f 1 1\n0 R f 10 1\n0 R f 11 1\n0 R f 2 1\n0 R f 12 1\n");
  EXPECT_EQ(trace.summary().depth, 4U);
  EXPECT_EQ(trace.summary().threads, 2U);
}

TEST(FioJob, SaysWhatItAssumesAndOptionsSettleIt) {
  const test::ScratchDir scratch;
  scratch.write("common.fio", "bs=1m\ndirect=1\ntime_based\nruntime=60\niodepth=8\n");
  const std::string job =
      scratch.write("job.fio", "[drive]\ninclude common.fio\nfilename=/dev/x\n");
  const Trace assumed({job});
  EXPECT_EQ(assumed.summary().reads, 1024U);
  EXPECT_TRUE(
      says(notes_of(assumed), {"filesize=SIZE", "number_ios=N", "not used: direct", "psync"}));
  const Trace settled({job},
                      {.job_options = {"filesize=8m", "number_ios=20", "ioengine=io_uring"}});
  EXPECT_EQ(settled.summary().reads, 20U);
  EXPECT_EQ(settled.summary().volumes.at(0).end, 8U << 20);
  EXPECT_EQ(notes_of(settled), "Options that are not used: direct.\n");
}

}  // namespace
}  // namespace peerlane::traces
