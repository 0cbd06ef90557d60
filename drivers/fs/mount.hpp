#pragma once

#include <functional>

#include "drivers/fs/calls.hpp"
#include "drivers/fs/image.hpp"
#include "drivers/fs/medium.hpp"
#include "drivers/fs/server.hpp"

namespace peerlane::fs {

/// A volume that the GPU serves. Making one recovers and checks the volume, and throws as Image
/// does. Each kernel ends with a sync, unless its Handle says otherwise, so nothing unmounts.
class Mount : public Server {
 public:
  Mount(Medium& medium, const ServiceOptions& options);

  Handle begin(std::uint32_t clients, std::uint32_t cpu_clients) override;
  std::byte* make_buffer(std::uint64_t bytes) override;
  void tend() override { medium_.tend(); }

  // These need the kernel to have ended.
  [[nodiscard]] Counters counters() const;
  [[nodiscard]] std::uint64_t free_bytes() const;
  /// Whether a commit has failed. What was synced before is safe, and nothing changes any more.
  [[nodiscard]] bool broken() const;

 private:
  friend class CpuPort;

  template <class T>
  T* allocate(std::uint64_t count, gpu::Location location = gpu::Location::device);
  void load_table(const Image& image, State& state);
  void load_space(const Image& image, State& state);

  Medium& medium_;
  gpu::Host& host_;
  std::vector<gpu::Memory> memory_;
  Superblock superblock_{};
  Handle handle_;
  std::uint32_t buffers_ = 0;
  Paths* cpu_paths_ = nullptr;
  std::byte* cpu_staging_ = nullptr;  ///< A chunk for each of the CPU's cells.
};

/// A CPU thread's ring of cells in host memory, each with a worker of its own on the GPU.
class CpuPort {
 public:
  /// Each index below the kernel's `cpu_clients` is used once. A waiting call keeps calling `idle`,
  /// in which the Host's own thread lets time pass and tends, and any other thread yields.
  CpuPort(Mount& mount, std::uint32_t index, std::function<void()> idle);

  /// The client's last call. The kernel ends when all clients have left.
  void leave();

 protected:
  [[nodiscard]] std::uint32_t window() const { return mount_.handle_.window; }
  [[nodiscard]] Paths& paths() const { return mount_.cpu_paths_[index_]; }
  void post(std::uint32_t slot, const Request& request);
  Reply await(std::uint32_t slot);

 private:
  Mount& mount_;
  std::uint32_t index_;
  std::function<void()> idle_;
  std::vector<std::byte*> targets_;  ///< By slot: the caller's own memory.
};

/// Its data may lie anywhere in the process.
using CpuClient = Calls<CpuPort>;

}  // namespace peerlane::fs
