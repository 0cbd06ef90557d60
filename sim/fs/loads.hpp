#pragma once

#include "sim/fs/testbed.hpp"
#include "traces/trace.hpp"

namespace peerlane::sim {

struct FileBenchOptions {
  std::uint64_t large_bytes = 256 * kMiB;  ///< Of the one large file. Zero leaves it out.
  std::uint64_t files = 4096;              ///< Small files, all in one directory.
  std::uint64_t small_bytes = 4 * kKiB;
  std::uint32_t threads = 128;
};

/// Writes and reads a large file, then creates, loads, looks up and unlinks small ones.
Result bench_files(const RunOptions& options, const FileSystemOptions& system,
                   const FileBenchOptions& bench);

struct FileReplayOptions {
  double speed = 1;           ///< Zero ignores the trace's times.
  std::uint32_t threads = 0;  ///< Zero for the trace's own threads or depth, or else 128.
};

/// Replays a trace with a file for each of its files or disks.
Result replay_files(const RunOptions& options, const FileSystemOptions& system,
                    const traces::Trace& trace, const std::string& name,
                    const FileReplayOptions& replay);

}  // namespace peerlane::sim
