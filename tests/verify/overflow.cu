#include <cuda_runtime.h>

#include "overflow.hpp"

namespace {

[[gnu::noinline]] __device__ unsigned descend(unsigned levels) {
  volatile unsigned level = levels;
  return levels == 0 ? 0 : descend(levels - 1) + level;
}

template <unsigned Bytes>
[[gnu::noinline]] __device__ unsigned use_first_of_array() {
  volatile unsigned char bytes[Bytes];
  bytes[0] = 1;
  return bytes[0];
}

__global__ void overflow(Overflow how, unsigned thread, unsigned* result) {
  if (threadIdx.x != thread) return;
  if (how == Overflow::large_array) *result = use_first_of_array<48 << 10>();
  if (how == Overflow::huge_array) *result = use_first_of_array<64 << 20>();
  if (how == Overflow::recursion) *result = descend(~0U);
}

}  // namespace

void overflow_stack(Overflow how, unsigned thread) {
  unsigned* result = nullptr;
  cudaMalloc(&result, sizeof(*result));
  overflow<<<1, 64>>>(how, thread, result);
  cudaDeviceSynchronize();
}
