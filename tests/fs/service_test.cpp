#include <numeric>
#include <set>

#include "drivers/cache/host.hpp"
#include "sim/fs/loads.hpp"
#include "tests/fs/volumes.hpp"
#include "tests/support/program.hpp"

namespace peerlane::test {
namespace {

using fs::Call;

std::string read_back(sim::Testbed& bed, const std::string& path) {
  const fs::Image image(*bed.medium);
  return contents(image, *image.find(path));
}

TEST(FsService, LosesNoWriteOfThreadsThatShareBlocks) {
  constexpr std::uint32_t kThreads = 64;
  constexpr std::uint64_t kPiece = 777;
  on_volume(machine(), "nvme", 16 * kMiB, {.clients = kThreads}, [](sim::Testbed& bed) {
    ASSERT_TRUE(call(bed.runner, {.call = Call::create}, "log"));
    sim::Script script(kThreads);
    for (std::uint64_t i = 0; i < 6 * kThreads; ++i) {
      script.steps[i % kThreads].push_back(
          {.call = Call::write, .offset = i * kPiece, .length = kPiece, .data = i * kPiece});
    }
    bed.runner.run(script);
    EXPECT_TRUE(read_back(bed, "log") == noise().substr(0, 6 * kThreads * kPiece));
  });
}

TEST(FsService, GivesEachContendedNameToOneThread) {
  constexpr std::uint32_t kThreads = 48;
  on_volume(machine(), "ram", 16 * kMiB, {.clients = kThreads, .slots = kThreads},
            [](sim::Testbed& bed) {
              sim::Script script(kThreads);
              Random random(1);
              constexpr std::array kCalls{Call::create, Call::make_directory, Call::write,
                                          Call::unlink, Call::load};
              for (std::uint32_t i = 0; i < 50 * kThreads; ++i) {
                script.steps[i % kThreads].push_back(
                    {.call = kCalls[random.below(kCalls.size())],
                     .slot = i % kThreads,
                     .path = script.add_path(random.below(2) == 0 ? "a" : "a/b"),
                     .length = 5000,
                     .data = i % kThreads * 8192});
              }
              const sim::StepOutcomes outcomes = bed.runner.run(script);
              std::uint64_t made = 0;
              std::uint64_t removed = 0;
              for (std::uint32_t i = 0; i < 50 * kThreads; ++i) {
                const Call kind = script.steps[i % kThreads][i / kThreads].call;
                const fs::Reply& reply = outcomes[i % kThreads][i / kThreads].reply;
                ASSERT_NE(reply.error, fs::Error::corrupt);
                made += reply && (kind == Call::create || kind == Call::make_directory) ? 1 : 0;
                removed += reply && kind == Call::unlink ? 1 : 0;
              }
              EXPECT_GT(removed, 20);
              EXPECT_EQ(made - removed, fs::Image(*bed.medium).nodes().size() - 1);
            });
}

TEST(FsService, ListsALargeDirectoryAndNamesOfOneHash) {
  on_volume(machine(), "ram", 16 * kMiB, {}, [](sim::Testbed& bed) {
    const std::uint64_t id = fs::Image(*bed.medium).superblock().id;
    std::map<std::uint32_t, std::string> by_key;
    std::multiset<std::string> names;
    for (std::uint32_t i = 0; names.empty(); ++i) {
      const std::string name = std::to_string(i);
      const auto [other, is_new] = by_key.emplace(fs::name_key(name.data(), name.size(), id), name);
      if (!is_new) names = {name, other->second, std::string(fs::kLongestName, 'x')};
    }
    // Neighbouring keys make the deepest indices.
    for (auto at = by_key.begin(); std::next(at) != by_key.end(); ++at) {
      if (std::next(at)->first - at->first > 40) continue;
      for (const std::string& name : {at->second, std::next(at)->second}) {
        if (!names.contains(name)) names.insert(name);
      }
    }
    sim::Script script(1);
    for (const Call kind : {Call::create, Call::unlink}) {
      for (const std::string& name : names)
        script.steps[0].push_back({.call = kind, .path = script.add_path(name)});
      if (kind == Call::create)
        script.steps[0].push_back({.call = Call::list, .offset = 1, .length = 3000});
    }
    const sim::StepOutcomes outcomes = bed.runner.run(script);
    for (const sim::StepOutcome& outcome : outcomes[0]) ASSERT_TRUE(outcome.reply);
    std::multiset<std::string> listed;
    for (std::uint64_t i = 0; i < outcomes[0][names.size()].reply.count; ++i)
      listed.insert(reinterpret_cast<const fs::Listed*>(bed.runner.arena())[i].name.data());
    EXPECT_EQ(listed, names);
    EXPECT_EQ(bed.mount->counters().used_records, 2);
  });
}

TEST(FsService, RefusesBadCalls) {
  on_volume(machine(), "ram", 4 * kMiB, {}, [](sim::Testbed& bed) {
    EXPECT_EQ(call(bed.runner, {.call = Call::read, .length = 1}).error, fs::Error::stale);
    for (const std::string& path :
         {std::string("a/../b"), std::string(256, 'n'), std::string(2000, '/')})
      EXPECT_EQ(call(bed.runner, {.call = Call::create}, path).error, fs::Error::bad_name);
    EXPECT_EQ(call(bed.runner, {.call = Call::unlink}, "/").error, fs::Error::bad_name);
    EXPECT_TRUE(call(bed.runner, {.call = Call::create}, "//./far"));
    const std::uint64_t last = fs::kLargestFile - 1;
    EXPECT_EQ(call(bed.runner, {.call = Call::write, .offset = last, .length = 2}).error,
              fs::Error::too_large);
    EXPECT_TRUE(call(bed.runner, {.call = Call::write, .offset = last, .length = 1}));
    EXPECT_EQ(call(bed.runner, {.call = Call::read, .offset = last - 9, .length = 99}).count, 10);
  });
}

TEST(FsService, KeepsWhatItHasWhenFullAndRecoversTheSpace) {
  on_volume(
      machine(), "ram", 2 * kMiB, {.slots = 2},
      [](sim::Testbed& bed) {
        const std::uint64_t free = bed.mount->free_bytes();
        call(bed.runner, {.call = Call::create}, "kept");
        call(bed.runner, {.call = Call::write, .length = kMiB});
        call(bed.runner, {.call = Call::create, .slot = 1}, "large");
        EXPECT_EQ(call(bed.runner, {.call = Call::write, .slot = 1, .length = kMiB}).error,
                  fs::Error::volume_full);
        EXPECT_TRUE(call(bed.runner, {.call = Call::truncate, .slot = 1, .offset = 5}));

        // Overwriting needs more than is free, unless the service commits by itself.
        sim::Script script(1);
        script.steps[0].assign(40, {.call = Call::write, .length = fs::kChunk});
        for (std::uint32_t i = 0; i < 300; ++i)
          script.steps[0].push_back(
              {.call = Call::make_directory, .path = script.add_path(std::to_string(i))});
        const sim::StepOutcomes outcomes = bed.runner.run(script);
        for (std::uint32_t i = 0; i < 50; ++i) EXPECT_TRUE(outcomes[0][i].reply);
        EXPECT_EQ(outcomes[0].back().reply.error, fs::Error::table_full);
        EXPECT_TRUE(read_back(bed, "kept") == noise());
        for (const char* path : {"kept", "large"})
          EXPECT_TRUE(call(bed.runner, {.call = Call::unlink}, path));
        EXPECT_EQ(bed.mount->free_bytes(), free);
      },
      50);
}

TEST(FsService, RepairsABadCopyFromItsMirror) {
  on_volume(machine(), "nvme", 8 * kMiB, {.arena_bytes = kMiB}, [](sim::Testbed& bed) {
    call(bed.runner, {.call = Call::create, .layout = fs::Layout::mirrored}, "file");
    call(bed.runner, {.call = Call::write, .length = kMiB});
    const fs::Image image(*bed.medium);
    const fs::Extent& extent = image.record(image.find("file")->extents.begin()->second).extent;
    const fs::Block garbage{};
    const sim::FileStep read{.call = Call::read, .length = kMiB, .data = kMiB};
    bed.medium->write(extent.start[0] + 3, {&garbage, 1});
    EXPECT_THROW(read_back(bed, "file"), fs::Damage);
    EXPECT_EQ(call(bed.runner, read).count, kMiB);
    EXPECT_EQ(std::memcmp(bed.runner.arena() + kMiB, noise().data(), kMiB), 0);
    EXPECT_EQ(bed.mount->counters().repairs, 1);
    EXPECT_TRUE(read_back(bed, "file") == noise());
    for (const std::uint32_t start : extent.start) bed.medium->write(start, {&garbage, 1});
    EXPECT_EQ(call(bed.runner, read).error, fs::Error::corrupt);
  });
}

TEST(FsService, OpensAFileAsACachedArray) {
  constexpr std::uint32_t kThreads = 16;
  constexpr std::uint64_t kWords = 12'345;
  on_volume(machine(), "nvme", 8 * kMiB, {.clients = kThreads}, [](sim::Testbed& bed) {
    call(bed.runner, {.call = Call::create}, "array");
    call(bed.runner, {.call = Call::write, .length = 8 * kWords});
    const cache::Options options{.bytes = 32 * kKiB};
    const cache::Metadata cache(bed.rig.host(), options, bed.server.make_buffer(options.bytes));
    std::string wanted = noise().substr(0, 8 * kWords);
    auto* words = reinterpret_cast<std::uint64_t*>(wanted.data());
    const auto step = [](Call kind, std::uint64_t first, std::uint64_t count) {
      return sim::FileStep{.call = kind,
                           .way = sim::FileStep::Way::cached,
                           .offset = first,
                           .length = count,
                           .data = 8 * kWords};
    };
    sim::Script script(kThreads);
    Random random(1);
    for (std::uint32_t i = 0; i < 400; ++i) {
      const std::uint64_t index = i == 0 ? kWords - 1 : random.below(kWords);
      ++words[index];
      script.steps[i % kThreads].push_back(step(Call::write, index, 1));
    }
    bed.runner.run(script, {.cache = cache.layout()});
    script.steps = {{step(Call::read, 0, kWords), step(Call::sync, 0, 0)}};
    EXPECT_EQ(bed.runner.run(script, {.cache = cache.layout()})[0][0].reply.size,
              std::accumulate(words, words + kWords, std::uint64_t{0}));
    EXPECT_GT(cache.counts().write_backs, 100);
    EXPECT_TRUE(read_back(bed, "array") == wanted);
  });
}

double bench_figure(const sim::Result& result, const std::string& name) {
  EXPECT_TRUE(result.passed()) << result.error;
  return sim::number_in(sim::find_field(result.fields, "fs." + name)).value();
}

// Simulated time does not depend on the machine that runs the test.
TEST(FsInSimulation, LargeFilesReachNineTenthsOfTheRawVolume) {
  const auto compare = [](const std::string& volume, const std::string& path,
                          const std::map<std::string, std::string>& best_depths) {
    const sim::Result result = sim::bench_files(machine(), {.volume = volume}, {.files = 0});
    for (const auto& [way, depth] : best_depths) {
      const Document raw =
          peerlane_json({"bench", "--path", path, "--rw", way, "--bs", "128k", "--depth", depth,
                         "--ios", way == "read" ? "2240" : "1024"});
      EXPECT_GT(bench_figure(result, "large_" + way + "_bytes_per_second"),
                0.9 * raw.number("bytes_per_second"))
          << way << " on " << volume;
    }
  };
  compare("nvme", "gpu", {{"read", "64"}, {"write", "64"}});
  // Raw PMem is slower at both lesser and greater depths.
  compare("pmem", "pmem", {{"read", "280"}, {"write", "32"}});
}

TEST(FsInSimulation, BoundsTheWorkersThatCopy) {
  const auto rates = [](fs::Copiers copiers) {
    const sim::Result result =
        sim::bench_files(machine(), {.volume = "ram", .workers = 16, .copiers = copiers},
                         {.large_bytes = 8 * kMiB, .files = 0, .threads = 4});
    return std::pair(bench_figure(result, "large_read_bytes_per_second"),
                     bench_figure(result, "large_write_bytes_per_second"));
  };
  // On a RAM drive each copier moves a block in the block time, and checksums take no place.
  const double one =
      fs::kBlock / std::chrono::duration<double>(sim::FileSystemOptions().block_time).count();
  for (const fs::Copiers copiers : {fs::Copiers{1, 3}, fs::Copiers{4, 1}}) {
    const auto [read, write] = rates(copiers);
    EXPECT_LE(read, copiers.readers * one);
    EXPECT_GT(read, 0.8 * copiers.readers * one);
    EXPECT_LE(write, copiers.writers * one);
    EXPECT_GT(write, 0.8 * copiers.writers * one);
  }
}

TEST(FsInSimulation, LookUpsAndCreatesStayFlat) {
  const auto run = [](std::uint64_t files) {
    return sim::bench_files(machine(), {.volume = "ram", .workers = 32},
                            {.large_bytes = 0, .files = files, .small_bytes = 0, .threads = 16});
  };
  const sim::Result few = run(100);
  const sim::Result many = run(100'000);
  EXPECT_LT(bench_figure(many, "lookup_us"), 1.15 * bench_figure(few, "lookup_us"));
  for (const char* rate : {"creates_per_second", "unlinks_per_second"})
    EXPECT_GT(bench_figure(many, rate), 0.85 * bench_figure(few, rate)) << rate;
}

}  // namespace
}  // namespace peerlane::test
