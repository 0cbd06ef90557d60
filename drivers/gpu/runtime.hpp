#pragma once

#include <exception>
#include <functional>
#include <map>

#include "drivers/gpu/host.hpp"

namespace peerlane::gpu {

/// What CUDA's memory calls and `<<<...>>>` launches act on when a file is built for the simulator.
/// The latest one that this CPU thread made, and that still lives, is current.
class Runtime {
 public:
  /// `tend` is called again and again while the host waits for kernels.
  Runtime(Host& host, std::function<void()> tend);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// Throws std::logic_error when there is none.
  static Runtime& current();

  [[nodiscard]] Host& host() const { return host_; }
  /// Null when the memory is full.
  void* allocate(std::size_t bytes, Location location);
  /// False for what `allocate` did not give.
  bool release(void* pointer);
  /// The allocation that starts there, for mapping it to a drive. Throws InputError on any other.
  [[nodiscard]] const Memory& memory_at(const void* pointer) const;
  void fill(void* start, std::byte value, std::size_t bytes);
  /// Waits for all kernels. Throws DeviceError when they can never end.
  void synchronize();
  /// As in CUDA, a launch failure lasts: every later `synchronize` throws it, with its message.
  void keep_failure(std::exception_ptr failure) { failure_ = std::move(failure); }

  int last_error = 0;

 private:
  Host& host_;
  std::function<void()> tend_;
  Runtime* outer_;
  std::exception_ptr failure_;
  std::map<const void*, Memory> allocations_;
};

}  // namespace peerlane::gpu
