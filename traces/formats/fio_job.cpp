// fio's job files. Their requests are drawn from the seed: alike in kind to fio's, not the same.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "traces/format.hpp"
#include "traces/job.hpp"
#include "traces/limits.hpp"

namespace peerlane::traces {
namespace {

constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// The output function of the SplitMix64 generator.
std::uint64_t scrambled(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// Element `index` of a shuffle of 0 to `count` - 1, which takes no memory. Each step maps the
/// numbers of that many bits onto themselves, and steps repeat until one lands in the range.
std::uint64_t shuffled(std::uint64_t index, std::uint64_t count, std::uint64_t key) {
  const auto bits = static_cast<int>(std::bit_width(count - 1));
  const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
  do {
    for (int round = 0; round < 4; ++round) {
      index = (index * kGoldenRatio + std::rotr(key, 16 * round)) & mask;
      index ^= index >> (bits / 2 + 1);
    }
  } while (index >= count);
  return index;
}

/// One of a job's `numjobs` threads.
class JobThread {
 public:
  JobThread(const Job& job, std::uint64_t clone, std::uint32_t id, std::uint64_t seed, double start)
      : job_(&job),
        clone_(clone),
        id_(id),
        state_(scrambled(scrambled(seed ^ scrambled(job.seed)) + id)),
        key_(draw()),
        start_(start + static_cast<double>(job.delay)) {}

  [[nodiscard]] double time() const { return start_ + now_; }
  [[nodiscard]] bool ended() const { return ended_; }

  /// Adds as many requests as the job has in flight.
  void take_turn(const Input& input, Collector& collector) {
    for (std::uint64_t i = 0; i < job_->depth && !ended_; ++i)
      ended_ = !add_request(input, collector);
    if (!ended_ || !job_->flush_at_end || writes_ == 0) return;
    for (const File& file : files_) {
      add({.volume = file.name, .operation = Operation::flush}, input, collector);
    }
  }

 private:
  struct File {
    std::string name;
    std::array<std::uint64_t, 3> positions{};  ///< fio keeps one for each direction.
    std::uint64_t random_requests = 0;
  };

  std::uint64_t draw() { return scrambled(state_ += kGoldenRatio); }
  double fraction() { return std::ldexp(static_cast<double>(draw() >> 11), -53); }

  /// The index of one of `choices`, by their shares.
  template <typename Choices>
  std::size_t pick(const Choices& choices) {
    double left = fraction();
    std::size_t picked = 0;
    for (std::size_t i = 0; i < choices.size() && left >= 0; ++i) {
      if (choices[i].share > 0) picked = i;
      left -= choices[i].share;
    }
    return picked;
  }

  std::uint64_t random_block(File& file, std::uint64_t blocks) {
    const auto count = static_cast<double>(blocks);
    double rank = 0;
    switch (job_->spread) {
      case Job::Spread::each_once: {
        const std::uint64_t index = file.random_requests++;
        return shuffled(index % blocks, blocks, scrambled(key_ + index / blocks));
      }
      case Job::Spread::uniform:
        return draw() % blocks;
      case Job::Spread::zipf: {
        // Inverts the continuous density x^-skew, in which rank r owns r - 1/2 to r + 1/2.
        const double power = job_->skew == 1 ? 1e-6 : 1 - job_->skew;
        const double low = std::pow(0.5, power);
        rank = std::pow(low + fraction() * (std::pow(count + 0.5, power) - low), 1 / power) - 0.5;
        break;
      }
      case Job::Spread::pareto:
        rank = count * std::pow(fraction(), std::log(job_->skew) / std::log(1 - job_->skew));
        break;
    }
    const auto index = static_cast<std::uint64_t>(std::clamp(rank, 0.0, count));
    return shuffled(std::min(index, blocks - 1), blocks, key_);
  }

  /// Chooses a request's place in the job's part of `file`, and its length.
  std::pair<std::uint64_t, std::uint64_t> choose_range(File& file, std::size_t kind) {
    const Job::Direction& direction = job_->directions[kind];
    const Job::BlockSizes& sizes = direction.sizes[pick(direction.sizes)];
    const std::uint64_t last_start = job_->span - sizes.least;
    std::uint64_t at = file.positions[kind];
    if (fraction() < direction.random_share) {
      at = random_block(file, last_start / direction.alignment + 1) * direction.alignment;
    } else if (at > last_start) {
      at = 0;
    }
    const std::uint64_t steps = std::min(sizes.most, job_->span - at) / sizes.least;
    const std::uint64_t length = (1 + draw() % steps) * sizes.least;
    file.positions[kind] = at + length + job_->skip;
    return {at, length};
  }

  bool add_request(const Input& input, Collector& collector) {
    const Job& job = *job_;
    if (job.most_requests > 0 && requests_ == job.most_requests) return false;
    const std::size_t kind = pick(job.directions);
    const bool thinks = requests_ > 0 && requests_ % job.requests_per_think == 0;
    const std::uint64_t think = thinks ? job.think : 0;
    const double due = std::max(now_ + static_cast<double>(think), allowed_[kind]);
    if (job.runtime > 0 && due + 0.5 >= static_cast<double>(job.runtime)) return false;
    const std::uint64_t index = requests_ % job.files;
    if (index == files_.size()) files_.push_back({job.file_name(clone_, index)});
    File& file = files_[index];
    const auto [at, length] = choose_range(file, kind);
    // As in fio, the last request may pass the limit, but a rest below one block is left.
    const std::uint64_t least = std::min(length, job.directions[kind].alignment);
    if (job.most_bytes > 0 && bytes_ + least > job.most_bytes) return false;
    now_ = due;
    allowed_[kind] += job.directions[kind].pace(static_cast<double>(length)) *
                      (job.poisson ? -std::log(1 - fraction()) : 1);
    ++requests_;
    bytes_ += length;
    constexpr std::array kOperations = {Operation::read, Operation::write, Operation::deallocate};
    add({.volume = file.name,
         .operation = kOperations[kind],
         .offset = job.offset + clone_ * job.offset_increment + at,
         .length = length,
         .think = std::chrono::nanoseconds(think)},
        input, collector);
    if (kOperations[kind] != Operation::write) return true;
    ++writes_;
    if (job.writes_per_flush > 0 && writes_ % job.writes_per_flush == 0) {
      add({.volume = file.name, .operation = Operation::flush}, input, collector);
    }
    return true;
  }

  void add(Record record, const Input& input, Collector& collector) const {
    record.time = static_cast<Wide>(std::round(time()));
    record.thread = id_;
    collector.add(input, record);
  }

  const Job* job_;
  std::uint64_t clone_;
  std::uint32_t id_;
  std::uint64_t state_;
  std::uint64_t key_;
  double start_;
  double now_ = 0;                   ///< Nanoseconds since `start_`.
  std::array<double, 3> allowed_{};  ///< When each direction's rate allows its next request.
  std::vector<File> files_;
  std::uint64_t requests_ = 0;
  std::uint64_t writes_ = 0;
  Wide bytes_ = 0;
  bool ended_ = false;
};

/// Runs groups of jobs one after another. Within a group the threads take turns, so that they mix
/// as they would on a drive even when no rate gives their requests a time.
class JobRunner {
 public:
  JobRunner(std::uint64_t seed, Collector& collector) : seed_(seed), collector_(collector) {}

  void run(const Input& input, const std::vector<Job>& jobs) {
    for (const Job& job : jobs) {
      if (job.stonewall) run_group(input);
      for (std::uint64_t clone = 0; clone < job.clones; ++clone) {
        group_.emplace_back(job, clone, threads_++, seed_, time_);
      }
      depth_ += job.clones * job.depth;
    }
    run_group(input);
  }

 private:
  void run_group(const Input& input) {
    while (!group_.empty()) {
      for (JobThread& thread : group_) {
        thread.take_turn(input, collector_);
        time_ = std::max(time_, thread.time());
      }
      std::erase_if(group_, [](const JobThread& thread) { return thread.ended(); });
    }
    std::uint64_t& deepest = collector_.summary().depth;
    deepest = std::max(deepest, std::exchange(depth_, 0));
  }

  std::uint64_t seed_;
  Collector& collector_;
  std::vector<JobThread> group_;
  std::uint64_t depth_ = 0;
  std::uint32_t threads_ = 0;
  double time_ = 0;
};

std::vector<Job> checked_jobs(Input& input, const ReadOptions& options, Collector& collector) {
  std::vector<Job> jobs;
  std::set<std::string> unread;
  double requests = 0;
  std::uint64_t threads = 0;
  for (JobSection& section : read_job_file(input, options.job_options, collector)) {
    const Job& job = jobs.emplace_back(section, collector);
    if ((threads += job.clones) > kMostJobs) {
      section.fail("numjobs", fmt::format("at most {} in all jobs together", kMostJobs));
    }
    if ((requests += job.expected_requests) > kMostJobRequests) {
      throw TraceError(
          fmt::format("{}: the jobs make about {:.0f} requests, expected at most the limit of {}; "
                      "--job-option number_ios=N shortens them",
                      section.place(), requests, kMostJobRequests));
    }
    unread.merge(section.unread());
  }
  std::string keys;
  for (const std::string& key : unread) keys += (keys.empty() ? "" : ", ") + key;
  if (!keys.empty()) collector.note(fmt::format("Options that are not used: {}.", keys));
  return jobs;
}

Fit fit_fio_job(const Sample& sample, const ReadOptions& /*options*/) {
  // Other programs' settings have sections too, so it takes one of fio's own options.
  static constexpr std::array<std::string_view, 9> kKeys = {"rw",        "readwrite", "bs",
                                                            "blocksize", "size",      "ioengine",
                                                            "filename",  "iodepth",   "read_iolog"};
  bool in_section = false;
  for (const std::string_view line : sample.lines) {
    in_section = in_section || is_job_heading(line);
    if (!in_section) continue;
    const std::size_t equals = line.find('=');
    const std::string key = lower_case(trim(line.substr(0, equals)));
    if (key.starts_with("include ") ||
        (equals != std::string_view::npos &&
         std::find(kKeys.begin(), kKeys.end(), key) != kKeys.end())) {
      return kCertainFit;
    }
  }
  return {};
}

void read_fio_job(Files& files, const ReadOptions& options, Collector& collector) {
  JobRunner runner(options.seed, collector);
  while (Input* input = files.next()) runner.run(*input, checked_jobs(*input, options, collector));
}

}  // namespace

extern const Format kFioJobFormat{"fio-job", "--job-option", fit_fio_job, read_fio_job};

}  // namespace peerlane::traces
