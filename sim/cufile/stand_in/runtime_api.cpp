// The stand-in's libcudart.so. A call that is not here fails to link, and so by its name.
#include <algorithm>
#include <utility>

#include "sim/cufile/stand_in/stand_in.hpp"

namespace peerlane::stand_in {
namespace {

thread_local Status last_error = success;

Status keep(Status status) {
  if (status != success && status != not_ready) last_error = status;
  return status;
}

/// The runtime starts on the first GPU.
int runtime_gpu() {
  return current_gpu() = std::max(current_gpu(), 0);
}

struct PointerAttributes {
  int type, device;
  const void *device_pointer, *host_pointer;
};

}  // namespace

extern "C" {

// nvcc makes every program register its kernels, even if it has none.
void** __cudaRegisterFatBinary(void* binary) {
  return static_cast<void**>(binary);
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
char __cudaInitModule() {
  return 1;
}
Status __cudaPushCallConfiguration() {
  unsupported("cudaLaunchKernel");
}
Status __cudaPopCallConfiguration() {
  unsupported("cudaLaunchKernel");
}
Status __cudaGetKernel() {
  unsupported("cudaLaunchKernel");
}
Status __cudaLaunchKernel() {
  unsupported("cudaLaunchKernel");
}
Status cudaLaunchKernel() {
  unsupported("cudaLaunchKernel");
}

Status cudaGetLastError() {
  return std::exchange(last_error, success);
}
Status cudaPeekAtLastError() {
  return last_error;
}
const char* cudaGetErrorName(int status) {
  return name_of(status, true);
}
const char* cudaGetErrorString(int status) {
  return name_of(status, true);
}
Status cudaDriverGetVersion(int* version) {
  return keep(give(version, 13000));
}
Status cudaRuntimeGetVersion(int* version) {
  return cudaDriverGetVersion(version);
}

Status cudaGetDeviceCount(int* count) {
  return keep(give(count, gpu_count()));
}
Status cudaGetDevice(int* gpu) {
  return keep(give(gpu, runtime_gpu()));
}
Status cudaSetDevice(int gpu) {
  return keep(gpu >= 0 && gpu < gpu_count() ? give(&current_gpu(), gpu) : invalid_device);
}
Status cudaDeviceSynchronize() {
  synchronize_all();
  return success;
}
Status cudaDeviceReset() {
  return cudaDeviceSynchronize();
}

Status cudaMalloc(void** address, std::size_t size) {
  return keep(allocate(address, size, true, runtime_gpu()));
}
Status cudaMallocAsync(void** address, std::size_t size, Handle /*stream*/) {
  return cudaMalloc(address, size);
}
Status cudaFree(void* address) {
  return keep(release(address, true));
}
Status cudaFreeAsync(void* address, Handle /*stream*/) {
  return cudaFree(address);
}
Status cudaMallocHost(void** address, std::size_t size) {
  return keep(allocate(address, size, false, runtime_gpu()));
}
Status cudaHostAlloc(void** address, std::size_t size, unsigned /*flags*/) {
  return cudaMallocHost(address, size);
}
Status cudaFreeHost(void* address) {
  return keep(release(address, false));
}
Status cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  give(total, kGpuMemory);
  return keep(give(free, kGpuMemory - allocated_bytes(runtime_gpu())));
}
Status cudaPointerGetAttributes(void* attributes, const void* address) {
  const std::optional<Allocation> found = allocation_at(address);
  PointerAttributes result{0, -2, nullptr, address};
  if (found)
    result = {found->on_device ? 2 : 1, found->gpu, address, found->on_device ? nullptr : address};
  return keep(give(static_cast<PointerAttributes*>(attributes), result));
}

Status cudaMemcpy(void* to, const void* from, std::size_t size, int /*kind*/) {
  return keep(copy(to, from, size, nullptr, true));
}
Status cudaMemcpyAsync(void* to, const void* from, std::size_t size, int /*kind*/, Handle stream) {
  return keep(copy(to, from, size, stream, false));
}
Status cudaMemset(void* to, int value, std::size_t size) {
  return keep(fill(to, value, 1, size, nullptr, true));
}
Status cudaMemsetAsync(void* to, int value, std::size_t size, Handle stream) {
  return keep(fill(to, value, 1, size, stream, false));
}

Status cudaStreamCreateWithFlags(Handle* stream, unsigned flags) {
  return keep(give(stream, create_stream((flags & 1) != 0, runtime_gpu())));
}
Status cudaStreamCreateWithPriority(Handle* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}
Status cudaStreamCreate(Handle* stream) {
  return cudaStreamCreateWithFlags(stream, 0);
}
Status cudaStreamDestroy(Handle stream) {
  return keep(destroy_stream(stream));
}
Status cudaStreamSynchronize(Handle stream) {
  return keep(synchronize(stream));
}
Status cudaStreamQuery(Handle stream) {
  return keep(synchronize(stream, false));
}
Status cudaStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  return keep(enqueue_wait(stream, event));
}
Status cudaLaunchHostFunc(Handle stream, void (*function)(void*), void* argument) {
  return keep(enqueue(stream, [=] { function(argument); }));
}
Status cudaStreamAddCallback(Handle stream, void (*function)(Handle, Status, void*), void* argument,
                             unsigned /*flags*/) {
  return keep(enqueue(stream, [=] { function(stream, success, argument); }));
}

Status cudaEventCreate(Handle* event) {
  return keep(give(event, create_event()));
}
Status cudaEventCreateWithFlags(Handle* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}
Status cudaEventDestroy(Handle event) {
  return keep(destroy_event(event));
}
Status cudaEventRecord(Handle event, Handle stream) {
  return keep(record_event(event, stream));
}
Status cudaEventSynchronize(Handle event) {
  return keep(await_event(event));
}
Status cudaEventQuery(Handle event) {
  return keep(await_event(event, false));
}
Status cudaEventElapsedTime(float* ms, Handle first, Handle second) {
  return keep(elapsed_ms(ms, first, second));
}
}

}  // namespace peerlane::stand_in
