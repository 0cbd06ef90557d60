#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "drivers/gpu/cpu_thread.hpp"
#include "drivers/gpu/kernel.hpp"
#include "drivers/gpu/types.hpp"

namespace peerlane::gpu {

/// `device` is the memory of whatever runs the kernels. Host code reaches it only through a Host.
/// Kernels, host code and peer devices can all reach `host` memory.
enum class Location : std::uint8_t { device, host };

/// An allocation, freed with its last copy. It starts zeroed, on a boundary of kAlignment.
struct Memory {
  static constexpr std::size_t kAlignment = 64 * kKiB;

  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(bytes.get());
  }

  std::shared_ptr<std::byte> bytes;
  std::size_t size = 0;
  Location location = Location::device;
};

struct Grid {
  /// One-dimensional, with at least `threads` threads.
  static Grid covering(std::uint32_t threads, std::uint32_t block_size = 128) {
    block_size = lesser(block_size, threads);
    return {static_cast<unsigned>(divide_up(threads, block_size)), block_size};
  }

  Dim3 blocks;
  Dim3 threads;  ///< In each block.
  /// For each thread, as `nvcc --resource-usage` gives them. They limit how many blocks a simulated
  /// GPU holds at once. Zero leaves them unstated.
  std::uint32_t registers = 0;
};

/// The host's side of whatever runs kernels: a GPU, CPU threads, or a model of either. One thread
/// calls it. In simulation, time passes only inside `idle` and a device's register accesses.
class Host {
 public:
  virtual ~Host() = default;

  /// With several GPUs, device memory and launches are those of the selected one, at first 0.
  virtual std::uint32_t devices() { return 1; }
  virtual void select_device(std::uint32_t /*index*/) {}
  virtual std::uint32_t selected_device() { return 0; }

  /// Throws InputError when the memory cannot hold that much.
  virtual Memory allocate(std::size_t bytes, Location location) = 0;

  /// These copy to and from either location, also while a kernel runs.
  virtual void write(void* to, const void* from, std::size_t bytes) = 0;
  virtual void read(void* to, const void* from, std::size_t bytes) = 0;

  /// Stores a word that kernels wait for, after everything that this thread did before.
  virtual void signal(std::uint64_t* word, std::uint64_t value, Location location) = 0;

  /// Does now whatever the kernel's first launch would wait for other kernels to do.
  virtual void prepare(const Kernel& /*kernel*/) {}
  virtual void launch(const Kernel& kernel, Grid grid, const void* arguments) = 0;
  /// Whether a kernel has yet to finish. Throws DeviceError when one has crashed.
  virtual bool running() = 0;

  /// Whether a running kernel sees a peer's writes to device memory in the order of their arrival.
  virtual bool orders_peer_writes() { return true; }

  /// The host's clock, which need not agree with the kernels'.
  virtual Nanoseconds now() = 0;
  /// Lets at most `limit` pass. It may return sooner, so the caller checks what it waits for.
  virtual void idle(Nanoseconds limit) = 0;

  template <class Arguments>
  void start(Grid grid, const Arguments& arguments) {
    launch(kernel_taking<Arguments>(), grid, &arguments);
  }

  template <class T>
  Memory allocate_array(std::size_t count, Location location = Location::device) {
    return allocate(count * sizeof(T), location);  // NOLINT(bugprone-sizeof-expression)
  }

  /// A copy of `values` in device memory.
  template <class T>
  Memory upload(std::span<const T> values) {
    Memory memory = allocate_array<T>(values.size());
    write(memory.bytes.get(), values.data(), values.size_bytes());
    return memory;
  }

  template <class T>
  T download(const T* from) {
    T value;
    read(&value, from, sizeof(T));
    return value;
  }
};

/// Reads a word of host memory that a kernel or a device writes, with acquire order.
template <Word T>
T peek(const T& word) {
  return std::atomic_ref(const_cast<T&>(word)).load(std::memory_order_acquire);
}

}  // namespace peerlane::gpu
