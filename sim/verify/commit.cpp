#include "sim/verify/commit.hpp"

#include <fmt/core.h>

#include "sim/verify/commit_kernel.hpp"

namespace peerlane::sim {
namespace {

constexpr Nanoseconds kNotCommitted = Nanoseconds::max();

std::string recover_commits(const Commits& commits, const std::vector<Nanoseconds>& committed,
                            const CrashState& state) {
  const auto read = [&](std::uint64_t offset, std::span<std::uint64_t> words) {
    const std::span<std::byte> bytes = std::as_writable_bytes(words);
    commits.region.handle != nullptr ? state.read(kPmem, offset, bytes)
                                     : state.read_volume(offset, bytes);
  };
  std::vector<std::uint64_t> record(commits.record / 8);
  for (std::uint32_t thread = 0; thread < commits.threads; ++thread) {
    std::uint64_t version = 0;
    read(commits.header(thread), {&version, 1});
    const Nanoseconds next =
        version < commits.versions ? committed[thread * commits.versions + version] : kNotCommitted;
    if (next != kNotCommitted && state.reached(next))
      return fmt::format("thread {} had committed version {}, and has {}", thread, version + 1,
                         version);
    const std::uint64_t slot = commits.slot(thread, version);
    read(slot, record);
    for (std::uint64_t i = 0; version != 0 && i < record.size(); ++i) {
      if (record[i] != Commits::word(version, slot + 8 * i))
        return fmt::format("version {} of thread {} is wrong at byte {}", version, thread, 8 * i);
    }
  }
  return "";
}

/// `commits` has its target, its unit and its buffer.
void run_commits(Trial& trial, const Case& given, Commits commits) {
  commits.versions = given.sizes.at("versions");
  std::vector<Nanoseconds> committed(std::size_t{commits.threads} * commits.versions,
                                     kNotCommitted);
  const gpu::Memory times = trial.host().upload<Nanoseconds>(committed);
  commits.committed = times.as<Nanoseconds>();
  trial.record_writes();
  trial.host().start(gpu::Grid::covering(commits.threads), commits);
  trial.wait();
  trial.host().read(committed.data(), commits.committed, times.size);
  if (trial.count("faults") == 0 &&
      std::count(committed.begin(), committed.end(), kNotCommitted) != 0)
    return trial.fail("stack.error", "a write or a flush failed");
  trial.lose_power(
      [&](const CrashState& state) { return recover_commits(commits, committed, state); },
      {.states = 200, .seed = given.seed, .most_failures = 1});
}

Commits shape_commits(const Case& given, std::uint64_t unit) {
  return {.unit = unit,
          .record = unit * given.sizes.at("units"),
          .threads = static_cast<std::uint32_t>(given.sizes.at("threads"))};
}

void commit_on_drives(Trial& trial, const Case& given) {
  nvme::Array& array = trial.array();
  Commits commits = shape_commits(given, array.geometry().block_size);
  commits.buffer = array.make_buffer(commits.threads * commits.record);
  commits.volume = array.make_volume({.clients = commits.threads});
  const std::vector<std::byte> zeros(commits.header(commits.threads));
  for (std::size_t drive = 0; drive < array.geometry().drives; ++drive)
    trial.store(drive, 0, zeros);
  run_commits(trial, given, commits);
}

void commit_on_pmem(Trial& trial, const Case& given) {
  Commits commits = shape_commits(given, pmem::kAtomicUnit);
  const gpu::Memory buffer =
      trial.host().allocate(commits.threads * commits.record, gpu::Location::device);
  commits.buffer.data = buffer.as<std::byte>();
  commits.region = trial.pmem().region();
  trial.pmem().write(0, std::vector<std::byte>(commits.header(commits.threads)));
  run_commits(trial, given, commits);
}

}  // namespace

Scenario power_loss_on_drives() {
  return {"power_drives",
          "Commits with Flush on flash with a volatile cache, and recovery after a loss of power",
          {{"threads", 1, 8}, {"versions", 1, 4}, {"units", 1, 4}},
          [](Draw& draw) {
            draw.schedule();
            draw.pick("ssd.count", {"", "2"});
            draw.pick("stack.stripe", {"", "4k"});
            draw.pick("faults.power_loss", {"", "", "", "#3", "10%", "100us"});
          },
          commit_on_drives,
          {"ssd.part=980pro"}};
}

Scenario power_loss_on_pmem() {
  return {"power_pmem",
          "The same with persist on persistent memory",
          {{"threads", 1, 16}, {"versions", 1, 4}, {"units", 1, 40}},
          [](Draw& draw) { draw.schedule(); },
          commit_on_pmem};
}

}  // namespace peerlane::sim
