#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <vector>

#include "drivers/gpu/native_host.hpp"

namespace peerlane::sim {

/// Runs kernels with all their memory in the host's, and launches them from a thread of its own.
///
/// A profiler holds a launch, and every other call to CUDA, until the kernel has ended. Here the
/// program needs no such call to tend a running kernel, and CPU threads can do the drives' DMA.
class PinnedHost : public gpu::Host {
 public:
  /// Gives zeroed, aligned host memory that kernels can reach.
  using Pin = std::shared_ptr<std::byte> (*)(std::size_t bytes);

  PinnedHost(std::unique_ptr<gpu::Host> kernels, Pin pin)
      : pin_(pin), kernels_(std::move(kernels)) {}
  /// Leaves a kernel that still runs to the end of `kernels`.
  ~PinnedHost() override;

  gpu::Memory allocate(std::size_t bytes, gpu::Location location) override;
  void write(void* to, const void* from, std::size_t bytes) override {
    cpu_.write(to, from, bytes);
  }
  void read(void* to, const void* from, std::size_t bytes) override { cpu_.read(to, from, bytes); }
  void signal(std::uint64_t* word, std::uint64_t value, gpu::Location location) override {
    cpu_.signal(word, value, location);
  }
  /// Kernels run in the order of their launches. `running` throws what a launch threw.
  void launch(const gpu::Kernel& kernel, gpu::Grid grid, const void* arguments) override;
  bool running() override;
  Nanoseconds now() override { return cpu_.now(); }
  void idle(Nanoseconds limit) override { cpu_.idle(limit); }

 private:
  Pin pin_;
  /// Allocations outlast a kernel that an exception left running.
  std::vector<std::shared_ptr<std::byte>> allocations_;
  std::unique_ptr<gpu::Host> kernels_;
  gpu::NativeHost cpu_{0};
  std::atomic<bool> leaving_ = false;
  std::shared_future<void> last_kernel_;
};

}  // namespace peerlane::sim
