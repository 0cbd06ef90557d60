#include "traces/job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "traces/limits.hpp"

namespace peerlane::traces {
namespace {

constexpr std::uint64_t kAssumedFileSize = std::uint64_t{1} << 30;
constexpr std::uint64_t kRequestsOfTimedJob = 1'000'000;

/// The values for reads, writes and trims in "4k,8k". The last one holds for those after it.
std::array<std::string, 3> by_direction(JobSection& section, std::string_view key) {
  const std::string text = section.text(key).value_or("");
  const std::vector<std::string_view> parts = split(text, ',');
  if (parts.size() > 3) section.fail(key, "at most three values: for reads, writes and trims");
  std::array<std::string, 3> values;
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = parts[std::min(i, parts.size() - 1)];
  return values;
}

std::uint64_t number_for(JobSection& section, std::string_view key, std::size_t direction,
                         std::uint64_t usual, std::uint64_t most) {
  const std::string value = by_direction(section, key)[direction];
  return value.empty() ? usual : section.number_in(key, value, 0, most);
}

/// As in "4k/50:64k/:1m/", where the sizes with no percentage share the rest.
std::vector<Job::BlockSizes> split_block_sizes(JobSection& section, std::string_view text) {
  std::vector<Job::BlockSizes> sizes;
  double given = 0;
  double open = 0;
  for (const std::string_view entry : split(text, ':')) {
    const std::vector<std::string_view> sides = split(entry, '/');
    const std::uint64_t size = section.number_in("bssplit", sides[0], 1, kLongestTransfer);
    const bool shared = sides.size() == 1 || sides[1].empty();
    const double percent =
        shared ? -1 : static_cast<double>(section.number_in("bssplit", sides[1], 0, 100));
    (shared ? open : given) += std::abs(percent);
    sizes.push_back({size, size, percent});
  }
  if (given > 100 || given + open == 0) section.fail("bssplit", "percentages that add up to 100");
  for (Job::BlockSizes& size : sizes) {
    size.share =
        size.share < 0 ? (100 - given) / open / 100 : size.share / (open > 0 ? 100 : given);
  }
  return sizes;
}

std::vector<Job::BlockSizes> block_sizes(JobSection& section, std::size_t direction) {
  const std::string single = by_direction(section, "bs")[direction];
  const std::string range = by_direction(section, "bsrange")[direction];
  const std::string mix = by_direction(section, "bssplit")[direction];
  if (!mix.empty()) return split_block_sizes(section, mix);
  if (range.empty()) {
    const std::uint64_t size =
        single.empty() ? 4096 : section.number_in("bs", single, 1, kLongestTransfer);
    return {{size, size, 1}};
  }
  const std::size_t dash = range.find_first_of("-:");
  if (dash == std::string::npos) section.fail("bsrange", "a range such as 4k-64k");
  const std::uint64_t a =
      section.number_in("bsrange", trim(range.substr(0, dash)), 1, kLongestTransfer);
  const std::uint64_t b =
      section.number_in("bsrange", trim(range.substr(dash + 1)), 1, kLongestTransfer);
  return {{std::min(a, b), std::max(a, b), 1}};
}

void take_pattern(JobSection& section, Job& job) {
  const std::string text = lower_case(section.text("rw").value_or("read"));
  const std::vector<std::string_view> parts = split(text, ':');
  const bool random = parts[0].starts_with("rand");
  const std::string_view pattern = parts[0].substr(random ? 4 : 0);
  const std::optional<std::uint64_t> writes = section.number("rwmixwrite", 0, 100);
  const std::uint64_t reads =
      section.number("rwmixread", 0, 100).value_or(100 - writes.value_or(50));
  if (pattern == "rw" || pattern == "readwrite") {
    job.directions[0].share = static_cast<double>(reads) / 100;
    job.directions[1].share = static_cast<double>(100 - reads) / 100;
  } else if (pattern == "read" || pattern == "write" || pattern == "trim") {
    job.directions[pattern == "read" ? 0 : pattern == "write" ? 1 : 2].share = 1;
  } else {
    section.fail("rw", "read, write, trim, rw, randread, randwrite, randtrim or randrw");
  }
  if (parts.size() > 1) {
    if (random) section.fail("rw", "no ':' after a random pattern, which is not supported");
    job.skip = section.number_in("rw", parts[1], 0, kLargestVolume);
  }
  for (std::size_t i = 0; i < job.directions.size(); ++i) {
    Job::Direction& direction = job.directions[i];
    direction.sizes = block_sizes(section, i);
    const std::uint64_t percent = number_for(section, "percentage_random", i, 100, 100);
    direction.random_share = random ? static_cast<double>(percent) / 100 : 0;
    direction.iops = number_for(section, "rate_iops", i, 0, kSecond);
    direction.bytes_per_second = number_for(section, "rate", i, 0, kLargestVolume);
    direction.alignment = number_for(section, "ba", i, 0, kLongestTransfer);
    if (direction.alignment > 0) continue;
    direction.alignment = kLongestTransfer;
    for (const Job::BlockSizes& sizes : direction.sizes) {
      direction.alignment = std::min(direction.alignment, sizes.least);
    }
  }
}

void take_spread(JobSection& section, Job& job) {
  constexpr std::string_view kKey = "random_distribution";
  job.seed = section.number("randseed", 0, ~std::uint64_t{0}).value_or(0);
  if (section.flag("norandommap")) job.spread = Job::Spread::uniform;
  const std::string text = lower_case(section.text(kKey).value_or("random"));
  if (text == "random") return;
  const std::vector<std::string_view> parts = split(text, ':');
  const Wide billionths = parts.size() == 2 ? parse_scaled(parts[1], kSecond).value_or(0) : 0;
  job.skew = static_cast<double>(billionths) / kSecond;
  job.spread = parts[0] == "zipf" ? Job::Spread::zipf : Job::Spread::pareto;
  const double most = parts[0] == "zipf" ? 100 : parts[0] == "pareto" ? 1 : 0;
  if (job.skew <= 0 || job.skew >= most) section.fail(kKey, "random, zipf:THETA or pareto:POWER");
}

void take_files(JobSection& section, Job& job) {
  job.directory = section.text("directory").value_or("");
  job.files = section.number("nrfiles", 1, kMostVolumes).value_or(1);
  const std::string names = section.text("filename").value_or("");
  if (names.empty()) return;
  job.file_names.emplace_back();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == ':') {
      job.file_names.emplace_back();
    } else {
      job.file_names.back() += names[names.compare(i, 2, "\\:") == 0 ? ++i : i];
    }
  }
  job.files = job.file_names.size();
}

/// A size in bytes, or a percentage of `whole`.
std::optional<std::uint64_t> portion(JobSection& section, std::string_view key,
                                     std::uint64_t whole) {
  const std::optional<std::string> text = section.text(key);
  if (!text || !text->ends_with('%')) return section.number(key, 0, kLargestVolume);
  const Wide percent = section.number_in(key, text->substr(0, text->size() - 1), 0, 100);
  return static_cast<std::uint64_t>(whole * percent / 100);
}

void take_region(JobSection& section, Job& job, Collector& collector) {
  const std::optional<std::uint64_t> given = section.number("filesize", 1, kLargestVolume);
  const std::uint64_t file_size = given.value_or(kAssumedFileSize);
  const std::string size = section.text("size").value_or("100%");
  bool relative = size.ends_with('%');
  for (const auto& [key, value] :
       {std::pair("offset", &job.offset), std::pair("offset_increment", &job.offset_increment)}) {
    *value = portion(section, key, file_size).value_or(0);
    if (!section.text(key).value_or("").ends_with('%')) continue;
    *value -= *value % 4096;
    relative = true;
  }
  const std::uint64_t bytes = portion(section, "size", file_size).value_or(file_size);
  if (size.ends_with('%')) {
    job.span = std::min(bytes, file_size - std::min(job.offset, file_size));
    job.most_bytes = Wide{job.span} * job.files;
  } else {
    job.span = given.value_or(bytes / job.files);
    job.most_bytes = given ? std::min(Wide{bytes}, Wide{job.span} * job.files) : bytes;
  }
  if (relative && !given) {
    collector.note(
        "A job depends on the size of its file or drive, which is taken as 1 GiB; "
        "--job-option filesize=SIZE settles it.");
  }
  for (const Job::Direction& direction : job.directions) {
    for (const Job::BlockSizes& sizes : direction.sizes) {
      if (direction.share == 0 || sizes.least <= job.span) continue;
      section.fail("size", fmt::format("room for a block of {} bytes in each file", sizes.least));
    }
  }
  if (job.offset + Wide{job.offset_increment} * job.clones + job.span > kLargestVolume) {
    section.fail("offset", "the job to stay within the limit of 2^60 bytes");
  }
}

void take_limits(JobSection& section, Job& job, Collector& collector) {
  double mean_length = 0;
  double pace = static_cast<double>(job.think) / static_cast<double>(job.requests_per_think);
  for (const Job::Direction& direction : job.directions) {
    double length = 0;
    for (const Job::BlockSizes& sizes : direction.sizes) {
      length += sizes.share * static_cast<double>(sizes.least + std::min(sizes.most, job.span)) / 2;
    }
    mean_length += direction.share * length;
    pace = std::max(pace, direction.share * direction.pace(length));
  }
  const std::uint64_t loops = section.number("loops", 1, kMostJobRequests).value_or(1);
  const std::uint64_t io_size = portion(section, "io_size", job.span).value_or(0);
  job.most_bytes = (io_size > 0 ? io_size : job.most_bytes) * loops;
  job.most_requests = Wide{section.number("number_ios", 0, kLargestVolume).value_or(0)} * loops;
  job.runtime = section.duration("runtime", kSecond);
  const bool endless = section.flag("time_based") && job.runtime > 0;
  double requests = static_cast<double>(job.most_bytes) / mean_length;
  if (endless && (pace > 0 || job.most_requests > 0)) {
    job.most_bytes = 0;
    requests = HUGE_VAL;
  } else if (const std::uint64_t share = kRequestsOfTimedJob / job.clones;
             job.runtime > 0 && pace == 0 && job.most_requests == 0 &&
             (endless || requests > static_cast<double>(share))) {
    job.most_requests = share;
    collector.note(
        fmt::format("A job has a runtime but no rate, so it ends after its size or {} requests; "
                    "--job-option number_ios=N settles it.",
                    kRequestsOfTimedJob));
  }
  if (job.most_requests > 0) requests = std::min(requests, static_cast<double>(job.most_requests));
  if (job.runtime > 0 && pace > 0)
    requests = std::min(requests, static_cast<double>(job.runtime) / pace);
  job.expected_requests = requests * static_cast<double>(job.clones);
}

/// These engines finish each request before the next, whatever the iodepth.
bool is_synchronous(std::string_view engine) {
  const std::vector<std::string_view> engines =
      split("sync psync vsync pvsync pvsync2 mmap libcufile", ' ');
  return std::find(engines.begin(), engines.end(), engine) != engines.end();
}

}  // namespace

double Job::Direction::pace(double length) const {
  const double by_count = iops > 0 ? 1 / static_cast<double>(iops) : 0;
  const double by_bytes = bytes_per_second > 0 ? length / static_cast<double>(bytes_per_second) : 0;
  return std::max(by_count, by_bytes) * kSecond;
}

Job::Job(JobSection& section, Collector& collector)
    : name(section.text("name").value_or(section.name())) {
  if (section.text("read_iolog")) section.fail("read_iolog", "that log to be given as the trace");
  for (const char* key : {"zonesize", "zonerange", "zoneskip", "flow", "wait_for", "opendir"}) {
    if (section.text(key).value_or("0") != "0") {
      section.fail(key, "a job without it; fio's write_iolog records such a job as a trace");
    }
  }
  clones = section.number("numjobs", 1, kMostJobs).value_or(1);
  depth = section.number("iodepth", 1, std::uint64_t{1} << 24).value_or(1);
  const std::string engine = lower_case(section.text("ioengine").value_or("psync"));
  if (engine == "cpuio" || engine == "exec" || engine.starts_with("net") ||
      engine.starts_with("file")) {
    section.fail("ioengine", "an engine that reads and writes storage");
  }
  if (depth > 1 && is_synchronous(engine)) {
    depth = 1;
    collector.note(
        fmt::format("The engine {} is synchronous, so iodepth is 1, as in fio.", engine));
  }
  stonewall = section.flag("stonewall");
  writes_per_flush = std::max(section.number("fsync", 0, kLargestVolume).value_or(0),
                              section.number("fdatasync", 0, kLargestVolume).value_or(0));
  flush_at_end = section.flag("end_fsync");
  delay = section.duration("startdelay", kSecond);
  think = section.duration("thinktime", kMicrosecond);
  requests_per_think = section.number("thinktime_blocks", 1, kLargestVolume).value_or(1);
  const std::string process = lower_case(section.text("rate_process").value_or("linear"));
  poisson = process == "poisson";
  if (!poisson && process != "linear") section.fail("rate_process", "linear or poisson");
  take_pattern(section, *this);
  take_spread(section, *this);
  take_files(section, *this);
  if (files * clones > kMostVolumes) {
    section.fail("numjobs", fmt::format("at most {} open files in all", kMostVolumes));
  }
  take_region(section, *this, collector);
  take_limits(section, *this, collector);
}

std::string Job::file_name(std::uint64_t clone, std::uint64_t file) const {
  const std::string base =
      file_names.empty() ? fmt::format("{}.{}.{}", name, clone, file) : file_names[file];
  return directory.empty() || base.starts_with('/') ? base : directory + '/' + base;
}

}  // namespace peerlane::traces
