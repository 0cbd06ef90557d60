// The stand-in's libcuda.so.1. A call that is not here fails to link, and so by its name.
#include <cstdio>
#include <vector>

#include "sim/cufile/stand_in/stand_in.hpp"

namespace peerlane::stand_in {
namespace {

constexpr std::uintptr_t kFirstContext = 0x1000;
constexpr const char* kLinkAdvice =
    "A CUDA runtime that is linked statically does this: link with `nvcc -cudart shared`.";

thread_local std::vector<int> outer_contexts;

Handle context_for(int gpu) {
  return gpu < 0 ? nullptr : reinterpret_cast<Handle>(kFirstContext + gpu);
}
int gpu_of(Handle context) {
  return context == nullptr
             ? -1
             : static_cast<int>(reinterpret_cast<std::uintptr_t>(context) - kFirstContext);
}
bool is_gpu(int gpu) {
  return gpu >= 0 && gpu < gpu_count();
}

Status pointer_attribute(void* value, int attribute, const void* address) {
  const std::optional<Allocation> found = allocation_at(address);
  const Allocation memory = found.value_or(Allocation{.gpu = -1});
  switch (attribute) {
    case 1:
      return give(static_cast<Handle*>(value), context_for(memory.gpu));
    case 2:
      return give(static_cast<unsigned*>(value), memory.on_device ? 2 : found ? 1 : 0);
    case 3:
      return give(static_cast<const void**>(value), found ? address : nullptr);
    case 9:
      return give(static_cast<int*>(value), memory.gpu);
    case 11:
      return give(static_cast<std::uintptr_t*>(value), memory.start);
    case 12:
      return give(static_cast<std::size_t*>(value), memory.size);
    default:
      unsupported("cuPointerGetAttribute, for an attribute other than type, context and range");
  }
}

}  // namespace

extern "C" {

/// For the cuFile library's host functions, which may not wait for a stream.
Status peerlane_stand_in_copy(void* to, const void* from, std::size_t size) {
  return copy_now(to, from, size);
}

Status cuInit(unsigned /*flags*/) {
  return success;
}
Status cuDriverGetVersion(int* version) {
  return give(version, 13000);
}
Status cuGetErrorName(int status, const char** name) {
  return give(name, name_of(status, false));
}
Status cuGetErrorString(int status, const char** text) {
  return cuGetErrorName(status, text);
}
Status cuGetProcAddress() {
  unsupported("cuGetProcAddress", kLinkAdvice);
}
Status cuGetProcAddress_v2() {
  return cuGetProcAddress();
}
Status cuGetExportTable() {
  unsupported("cuGetExportTable", kLinkAdvice);
}
Status cuLaunchKernel() {
  unsupported("cuLaunchKernel");
}

Status cuDeviceGetCount(int* count) {
  return give(count, gpu_count());
}
Status cuDeviceGet(int* device, int gpu) {
  return is_gpu(gpu) ? give(device, gpu) : invalid_device;
}
Status cuDeviceTotalMem_v2(std::size_t* bytes, int /*gpu*/) {
  return give(bytes, kGpuMemory);
}
Status cuDeviceGetName(char* name, int capacity, int /*gpu*/) {
  std::snprintf(name, capacity, "Peerlane CUDA stand-in");
  return success;
}

Status cuDevicePrimaryCtxRetain(Handle* context, int gpu) {
  return is_gpu(gpu) ? give(context, context_for(gpu)) : invalid_device;
}
Status cuDevicePrimaryCtxRelease_v2(int gpu) {
  return is_gpu(gpu) ? success : invalid_device;
}
Status cuCtxGetCurrent(Handle* context) {
  return give(context, context_for(current_gpu()));
}
Status cuCtxGetDevice(int* gpu) {
  return current_gpu() < 0 ? invalid_context : give(gpu, current_gpu());
}
Status cuCtxSetCurrent(Handle context) {
  if (context != nullptr && !is_gpu(gpu_of(context))) return invalid_context;
  return give(&current_gpu(), gpu_of(context));
}
Status cuCtxPushCurrent_v2(Handle context) {
  if (!is_gpu(gpu_of(context))) return invalid_context;
  outer_contexts.push_back(current_gpu());
  return cuCtxSetCurrent(context);
}
Status cuCtxPopCurrent_v2(Handle* context) {
  if (current_gpu() < 0) return invalid_context;
  give(context, context_for(current_gpu()));
  current_gpu() = outer_contexts.empty() ? -1 : outer_contexts.back();
  if (!outer_contexts.empty()) outer_contexts.pop_back();
  return success;
}
Status cuCtxCreate_v2(Handle* context, unsigned /*flags*/, int gpu) {
  const Status status = cuDevicePrimaryCtxRetain(context, gpu);
  return status == success ? cuCtxPushCurrent_v2(*context) : status;
}
Status cuCtxCreate_v3(Handle* context, void* /*affinity*/, int /*count*/, unsigned flags, int gpu) {
  return cuCtxCreate_v2(context, flags, gpu);
}
Status cuCtxCreate_v4(Handle* context, void* /*parameters*/, unsigned flags, int gpu) {
  return cuCtxCreate_v2(context, flags, gpu);
}
Status cuCtxSynchronize() {
  synchronize_all();
  return success;
}
Status cuCtxDestroy_v2(Handle context) {
  synchronize_all();
  return gpu_of(context) == current_gpu() ? cuCtxPopCurrent_v2(nullptr) : success;
}

Status cuMemAlloc_v2(void** address, std::size_t size) {
  if (current_gpu() < 0) return invalid_context;
  return size == 0 ? invalid_value : allocate(address, size, true, current_gpu());
}
Status cuMemFree_v2(void* address) {
  return release(address, true);
}
Status cuMemAllocHost_v2(void** address, std::size_t size) {
  return allocate(address, size, false, 0);
}
Status cuMemHostAlloc(void** address, std::size_t size, unsigned /*flags*/) {
  return cuMemAllocHost_v2(address, size);
}
Status cuMemFreeHost(void* address) {
  return release(address, false);
}
Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  give(total, kGpuMemory);
  return give(free, kGpuMemory - allocated_bytes(current_gpu()));
}
Status cuPointerGetAttribute(void* value, int attribute, const void* address) {
  return allocation_at(address) ? pointer_attribute(value, attribute, address) : invalid_value;
}
Status cuPointerGetAttributes(unsigned count, const int* attributes, void** values,
                              const void* address) {
  for (unsigned i = 0; i < count; ++i) pointer_attribute(values[i], attributes[i], address);
  return success;
}

// Addresses say where memory lies, so all directions are one call.
#define PEERLANE_COPY_CALLS(blocking, async)                                  \
  Status blocking(void* to, const void* from, std::size_t size) {             \
    return copy(to, from, size, nullptr, true);                               \
  }                                                                           \
  Status async(void* to, const void* from, std::size_t size, Handle stream) { \
    return copy(to, from, size, stream, false);                               \
  }
PEERLANE_COPY_CALLS(cuMemcpy, cuMemcpyAsync)
PEERLANE_COPY_CALLS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2)
PEERLANE_COPY_CALLS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2)
PEERLANE_COPY_CALLS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2)

Status cuMemsetD8_v2(void* to, unsigned char value, std::size_t count) {
  return fill(to, value, 1, count, nullptr, true);
}
Status cuMemsetD32_v2(void* to, unsigned value, std::size_t count) {
  return fill(to, value, 4, count, nullptr, true);
}
Status cuMemsetD8Async(void* to, unsigned char value, std::size_t count, Handle stream) {
  return fill(to, value, 1, count, stream, false);
}
Status cuMemsetD32Async(void* to, unsigned value, std::size_t count, Handle stream) {
  return fill(to, value, 4, count, stream, false);
}

Status cuStreamCreate(Handle* stream, unsigned flags) {
  if (current_gpu() < 0) return invalid_context;
  return give(stream, create_stream((flags & 1) != 0, current_gpu()));
}
Status cuStreamDestroy_v2(Handle stream) {
  return destroy_stream(stream);
}
Status cuStreamSynchronize(Handle stream) {
  return synchronize(stream);
}
Status cuStreamQuery(Handle stream) {
  return synchronize(stream, false);
}
Status cuStreamIsCapturing(Handle /*stream*/, int* status) {
  return give(status, 0);
}
Status cuStreamGetCtx(Handle stream, Handle* context) {
  const std::optional<int> gpu = gpu_of_stream(stream);
  return gpu ? give(context, context_for(*gpu)) : invalid_handle;
}
Status cuStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  return enqueue_wait(stream, event);
}
Status cuLaunchHostFunc(Handle stream, void (*function)(void*), void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

Status cuEventCreate(Handle* event, unsigned /*flags*/) {
  return give(event, create_event());
}
Status cuEventDestroy_v2(Handle event) {
  return destroy_event(event);
}
Status cuEventRecord(Handle event, Handle stream) {
  return record_event(event, stream);
}
Status cuEventSynchronize(Handle event) {
  return await_event(event);
}
Status cuEventQuery(Handle event) {
  return await_event(event, false);
}
Status cuEventElapsedTime(float* ms, Handle first, Handle second) {
  return elapsed_ms(ms, first, second);
}
Status cuEventElapsedTime_v2(float* ms, Handle first, Handle second) {
  return elapsed_ms(ms, first, second);
}
}

}  // namespace peerlane::stand_in
