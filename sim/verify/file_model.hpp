#pragma once

#include <deque>

#include "drivers/fs/image.hpp"
#include "sim/verify/file_kernel.hpp"
#include "sim/verify/trial.hpp"

namespace peerlane::sim {

/// Draws the calls of a file system's clients, and knows what each must answer. A client has a few
/// names of its own in the root, and a slice of one file that all share, so each answer has one
/// right value. No write crosses a chunk, so each call is atomic.
class FileModel : public FileOracle {
 public:
  static constexpr std::uint64_t kFrameBytes = 4 * std::uint64_t{fs::kBlock};

  /// `frames` is GPU memory of kFrameBytes for each client.
  FileModel(Trial& trial, std::uint64_t seed, std::uint32_t clients, std::uint64_t calls,
            std::byte* frames);

  Step next(std::uint32_t client, Nanoseconds now) override;
  void judge(std::uint32_t client, const Step& step, const fs::Reply& reply,
             Nanoseconds now) override;

  /// The start of the latest sync that had succeeded when the power failed.
  [[nodiscard]] Nanoseconds synced(const CrashState& state) const;
  /// What is wrong with a volume that must hold all calls that had returned by `time`, or nothing.
  [[nodiscard]] std::string compare(fs::Disk& disk, Nanoseconds time) const;

 private:
  using Bytes = std::vector<std::byte>;
  /// By path. The shared file stands for the client's slice of it.
  using Files = std::map<std::string, Bytes, std::less<>>;
  struct Version {
    Nanoseconds since;
    Files files;
  };
  struct Client {
    Random random;
    std::uint64_t left;
    std::vector<std::string> paths;
    std::deque<Version> versions;
    Bytes data;
    Nanoseconds began{};  ///< Its latest call.
    bool joined = false;  ///< It has seen to it that the shared file exists.
  };
  struct Sync {
    Nanoseconds began;
    Nanoseconds ended;
  };

  void draw_transfer(std::uint32_t client, Step& step);
  void check_read(std::uint32_t client, const Step& step, const fs::Reply& reply);
  [[nodiscard]] Files files_in(const fs::Image& image, std::uint32_t client) const;

  Trial& trial_;
  std::byte* frames_;
  std::vector<Client> clients_;
  std::vector<Sync> syncs_;
};

}  // namespace peerlane::sim
