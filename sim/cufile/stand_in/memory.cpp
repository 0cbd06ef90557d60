#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "sim/cufile/stand_in/stand_in.hpp"

namespace peerlane::stand_in {
namespace {

std::mutex memory_mutex;

std::map<std::uintptr_t, Allocation>& allocations() {
  static auto& all = *new std::map<std::uintptr_t, Allocation>;
  return all;
}

void* map_pages(std::size_t size, int protection) {
  return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/// Where the CPU finds these bytes; null if the range leaves its allocation.
std::byte* reach(const void* address, std::size_t size) {
  const std::optional<Allocation> allocation = allocation_at(address);
  if (!allocation) return static_cast<std::byte*>(const_cast<void*>(address));
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) - allocation->start;
  return size <= allocation->size - offset ? allocation->contents + offset : nullptr;
}

Status run_in_stream(Handle stream, bool wait, std::function<void()> work) {
  if (!wait) return enqueue(stream, std::move(work));
  const Status status = synchronize(stream);
  if (status == success) work();
  return status;
}

}  // namespace

void unsupported(const char* call, const char* advice) {
  std::fflush(nullptr);
  std::fprintf(
      stderr,
      "peerlane: the program called %s, which needs a real GPU: the CUDA stand-in has only "
      "memory, stream and event calls. %s\n",
      call, advice);
  _exit(3);
}

int gpu_count() {
  static const char* const set = std::getenv("PEERLANE_STAND_IN_GPUS");
  static const int count = set == nullptr ? 1 : std::max(std::atoi(set), 1);
  return count;
}

int& current_gpu() {
  thread_local int gpu = -1;
  return gpu;
}

const char* name_of(int status, bool runtime) {
  switch (status) {
    case success:
      return runtime ? "cudaSuccess" : "CUDA_SUCCESS";
    case invalid_value:
      return runtime ? "cudaErrorInvalidValue" : "CUDA_ERROR_INVALID_VALUE";
    case out_of_memory:
      return runtime ? "cudaErrorMemoryAllocation" : "CUDA_ERROR_OUT_OF_MEMORY";
    case invalid_device:
      return runtime ? "cudaErrorInvalidDevice" : "CUDA_ERROR_INVALID_DEVICE";
    case invalid_context:
      return runtime ? "cudaErrorDeviceUninitialized" : "CUDA_ERROR_INVALID_CONTEXT";
    case invalid_handle:
      return runtime ? "cudaErrorInvalidResourceHandle" : "CUDA_ERROR_INVALID_HANDLE";
    case not_found:
      return runtime ? "cudaErrorSymbolNotFound" : "CUDA_ERROR_NOT_FOUND";
    case not_ready:
      return runtime ? "cudaErrorNotReady" : "CUDA_ERROR_NOT_READY";
    default:
      return runtime ? "cudaErrorUnknown" : "CUDA_ERROR_UNKNOWN";
  }
}

Status allocate(void** address, std::size_t size, bool on_device, int gpu) {
  if (address == nullptr || size == 0) return give(address, nullptr);
  if (on_device && size > kGpuMemory - allocated_bytes(gpu)) return out_of_memory;
  void* const contents = map_pages(size, PROT_READ | PROT_WRITE);
  if (contents == MAP_FAILED) return out_of_memory;
  void* const start = on_device ? map_pages(size, PROT_NONE) : contents;
  if (start == MAP_FAILED) {
    munmap(contents, size);
    return out_of_memory;
  }
  const auto key = reinterpret_cast<std::uintptr_t>(start);
  const std::lock_guard lock(memory_mutex);
  allocations()[key] = {key, size, gpu, on_device, static_cast<std::byte*>(contents)};
  return give(address, start);
}

Status release(void* address, bool on_device) {
  if (address == nullptr) return success;
  synchronize_all();
  const std::lock_guard lock(memory_mutex);
  const auto found = allocations().find(reinterpret_cast<std::uintptr_t>(address));
  if (found == allocations().end() || found->second.on_device != on_device) return invalid_value;
  munmap(found->second.contents, found->second.size);
  if (on_device) munmap(address, found->second.size);
  allocations().erase(found);
  return success;
}

std::optional<Allocation> allocation_at(const void* address) {
  const auto key = reinterpret_cast<std::uintptr_t>(address);
  const std::lock_guard lock(memory_mutex);
  auto found = allocations().upper_bound(key);
  if (found == allocations().begin()) return std::nullopt;
  --found;
  if (key - found->first >= found->second.size) return std::nullopt;
  return found->second;
}

std::size_t allocated_bytes(int gpu) {
  const std::lock_guard lock(memory_mutex);
  std::size_t total = 0;
  for (const auto& [start, allocation] : allocations()) {
    if (allocation.on_device && allocation.gpu == gpu) total += allocation.size;
  }
  return total;
}

Status copy_now(void* to, const void* from, std::size_t size) {
  std::byte* const target = reach(to, size);
  const std::byte* const source = reach(from, size);
  if (target == nullptr || source == nullptr) return invalid_value;
  std::memmove(target, source, size);
  return success;
}

Status copy(void* to, const void* from, std::size_t size, Handle stream, bool wait) {
  if (size == 0) return success;
  if (reach(to, size) == nullptr || reach(from, size) == nullptr) return invalid_value;
  // As in CUDA, a copy has finished with pageable memory when its call returns.
  wait = wait || !allocation_at(to);
  if (!wait && !allocation_at(from)) {
    const auto* const first = static_cast<const std::byte*>(from);
    return enqueue(stream, [to, bytes = std::vector(first, first + size)] {
      copy_now(to, bytes.data(), bytes.size());
    });
  }
  return run_in_stream(stream, wait, [=] { copy_now(to, from, size); });
}

Status fill(void* to, std::uint32_t value, std::size_t width, std::size_t count, Handle stream,
            bool wait) {
  if (count == 0) return success;
  std::byte* const target = reach(to, width * count);
  if (target == nullptr || !allocation_at(to)) return invalid_value;
  return run_in_stream(stream, wait, [=] {
    if (width == 1) {
      std::memset(target, static_cast<int>(value), count);
    } else {
      for (std::size_t i = 0; i < count; ++i) std::memcpy(target + i * width, &value, width);
    }
  });
}

}  // namespace peerlane::stand_in
