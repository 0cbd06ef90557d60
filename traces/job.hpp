#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "traces/job_file.hpp"

namespace peerlane::traces {

/// What a job of a fio job file asks for, checked. Times are nanoseconds, and zero is no limit.
struct Job {
  /// Sizes from `least` to `most`, in steps of `least`.
  struct BlockSizes {
    std::uint64_t least;
    std::uint64_t most;
    double share;
  };
  /// Reads, writes or trims.
  struct Direction {
    double share = 0;
    double random_share = 0;
    std::vector<BlockSizes> sizes;
    std::uint64_t alignment = 0;  ///< Of random offsets.
    std::uint64_t iops = 0;
    std::uint64_t bytes_per_second = 0;

    /// The time that the rates allow a request of this length.
    [[nodiscard]] double pace(double length) const;
  };
  enum class Spread {
    each_once,  ///< fio's random map: no block comes again before all have come.
    uniform,
    zipf,
    pareto,
  };

  /// Notes what it has to assume. Throws TraceError.
  Job(JobSection& section, Collector& collector);

  [[nodiscard]] std::string file_name(std::uint64_t clone, std::uint64_t file) const;

  std::string name;
  std::string directory;
  std::vector<std::string> file_names;  ///< Empty if each clone has files of its own.
  std::uint64_t files = 1;
  std::uint64_t clones = 1;
  std::uint64_t depth = 1;
  bool stonewall = false;  ///< It waits for all jobs above it.

  std::array<Direction, 3> directions;
  std::uint64_t offset = 0;
  std::uint64_t offset_increment = 0;
  std::uint64_t span = 0;  ///< In each file.
  std::uint64_t skip = 0;  ///< After each sequential request.
  Spread spread = Spread::each_once;
  double skew = 0;
  std::uint64_t seed = 0;
  std::uint64_t writes_per_flush = 0;
  bool flush_at_end = false;

  std::uint64_t delay = 0;
  std::uint64_t think = 0;
  std::uint64_t requests_per_think = 1;
  bool poisson = false;

  // A clone ends at the first of these limits.
  Wide most_bytes = 0;
  Wide most_requests = 0;
  std::uint64_t runtime = 0;
  double expected_requests = 0;  ///< Of all clones.
};

}  // namespace peerlane::traces
