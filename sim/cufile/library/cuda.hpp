#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/cufile/cufile.h"

// What the library needs of libcuda.so.1, which is NVIDIA's or the stand-in. It is loaded on first
// use; without it, all memory is the host's. A failed call throws Failure.
namespace peerlane::cufile::cuda {

/// The allocation that an address lies in.
struct Memory {
  bool on_device = false;
  int gpu = 0;
  void* context = nullptr;
  std::size_t extent = SIZE_MAX;  ///< Bytes from the address to the allocation's end, if known.
};

Memory describe(const void* address);

/// Makes a context current for a while. A null one leaves the caller's.
class ContextScope {
 public:
  explicit ContextScope(void* context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_;
};

/// Copies between host and device, and waits. Only the stand-in allows it `in_host_function`.
void copy(void* to, const void* from, std::size_t size, void* context, bool in_host_function);

bool is_stand_in();
bool is_capturing(CUstream stream);
void* context_of(CUstream stream);
void synchronize(CUstream stream);
void enqueue_host_function(CUstream stream, void (*function)(void*), void* argument);

/// Pinned host memory that kernels reach at the same address. It lasts as long as the context.
void* allocate_pinned(std::size_t size);
/// Tells contexts apart, even where a new one has an old one's address.
std::uint64_t current_context_id();

/// A copy whose bounds are read when the stream reaches it. It lies in pinned memory.
struct LateCopy {
  void* to;
  const void* from;
  std::size_t size;
};
void enqueue_late_copy(CUstream stream, const LateCopy* copy);

}  // namespace peerlane::cufile::cuda
