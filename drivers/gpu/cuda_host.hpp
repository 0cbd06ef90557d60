#pragma once

#include <string>
#include <vector>

#include "drivers/gpu/host.hpp"

struct CUevent_st;
struct CUstream_st;

namespace peerlane::gpu {

/// Throws DeviceError unless `status`, a cudaError_t, is success.
void check_cuda(int status, const char* doing);

/// Zeroed host memory on a boundary of Memory::kAlignment, of which the GPU is given exactly
/// `bytes`. A memory checker therefore reports the first byte beyond. Throws InputError without
/// enough.
std::shared_ptr<std::byte> pin_exactly(std::size_t bytes);

/// Runs the CUDA build of kernels on a real GPU. It never uses the default stream, and frees
/// nothing while a kernel runs, so a resident kernel can run beside it.
class CudaHost : public Host {
 public:
  /// Throws MissingError without a driver or a GPU.
  explicit CudaHost(int ordinal = 0);
  ~CudaHost() override;

  [[nodiscard]] const std::string& gpu_name() const { return name_; }
  [[nodiscard]] unsigned multiprocessors() const { return multiprocessors_; }

  Memory allocate(std::size_t bytes, Location location) override;
  void write(void* to, const void* from, std::size_t bytes) override;
  void read(void* to, const void* from, std::size_t bytes) override;
  void signal(std::uint64_t* word, std::uint64_t value, Location location) override;
  void prepare(const Kernel& kernel) override;
  void launch(const Kernel& kernel, Grid grid, const void* arguments) override;
  bool running() override;
  bool orders_peer_writes() override;
  Nanoseconds now() override;
  void idle(Nanoseconds limit) override;

 private:
  std::string name_;
  unsigned multiprocessors_ = 0;
  CUstream_st* kernels_ = nullptr;
  CUstream_st* copies_ = nullptr;
  /// Follows the last launch. Under compute-sanitizer, asking a stream whose kernel has ended waits
  /// for a resident kernel on another stream. Asking an event does not.
  CUevent_st* ended_ = nullptr;
  std::vector<std::shared_ptr<std::byte>> allocations_;
};

}  // namespace peerlane::gpu
