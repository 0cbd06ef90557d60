#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

// A GPU without kernels: memory, streams and events. libcuda.so.1 holds it, and the runtime's
// stand-in shares it from there.
namespace peerlane::stand_in {

/// The driver and the runtime give these the same numbers.
enum Status : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  invalid_device = 101,
  invalid_context = 201,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
};

/// Ends the program with a message that names the call.
[[noreturn]] void unsupported(const char* call, const char* advice = "");

int gpu_count();
inline constexpr std::size_t kGpuMemory = std::size_t{80} << 30;

struct Allocation {
  std::uintptr_t start = 0;
  std::size_t size = 0;
  int gpu = 0;
  bool on_device = false;
  std::byte* contents = nullptr;
};

/// The CPU faults on device memory, as it does on a real GPU's.
Status allocate(void** address, std::size_t size, bool on_device, int gpu);
Status release(void* address, bool on_device);
std::optional<Allocation> allocation_at(const void* address);
std::size_t allocated_bytes(int gpu);
Status copy_now(void* to, const void* from, std::size_t size);

/// Stream handles are CUDA's: 0 and 1 are the legacy stream, and 2 the calling thread's.
using Handle = void*;
Status copy(void* to, const void* from, std::size_t size, Handle stream, bool wait);
Status fill(void* to, std::uint32_t value, std::size_t width, std::size_t count, Handle stream,
            bool wait);

Handle create_stream(bool non_blocking, int gpu);
Status destroy_stream(Handle stream);
std::optional<int> gpu_of_stream(Handle stream);
Status enqueue(Handle stream, std::function<void()> work);
Status synchronize(Handle stream, bool wait = true);
void synchronize_all();

Handle create_event();
Status destroy_event(Handle event);
Status record_event(Handle event, Handle stream);
Status await_event(Handle event, bool wait = true);
Status enqueue_wait(Handle stream, Handle event);
Status elapsed_ms(float* milliseconds, Handle first, Handle second);

/// The calling thread's GPU, which is all that a context is here. -1 is none.
int& current_gpu();

const char* name_of(int status, bool runtime);

/// Stores a result where the caller asked for it.
template <typename Value, typename Given>
Status give(Value* place, Given value) {
  if (place == nullptr) return invalid_value;
  *place = static_cast<Value>(value);
  return success;
}

}  // namespace peerlane::stand_in
