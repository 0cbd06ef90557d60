#pragma once

#include <cstddef>

#ifndef PEERLANE_WITHOUT_CUDA_H
#define PEERLANE_WITHOUT_CUDA_H
#endif
#include "sim/cufile/cufile.h"

// The few CUDA driver calls that the tests make, so that they build without the toolkit.
extern "C" {
CUresult cuInit(unsigned flags);
CUresult cuDevicePrimaryCtxRetain(void** context, int gpu);
CUresult cuCtxSetCurrent(void* context);
CUresult cuMemAlloc_v2(void** address, std::size_t size);
CUresult cuMemFree_v2(void* address);
CUresult cuMemcpy(void* to, const void* from, std::size_t size);
CUresult cuMemsetD8Async(void* to, unsigned char value, std::size_t count, CUstream stream);
CUresult cuStreamCreate(CUstream* stream, unsigned flags);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void*), void* argument);
}

namespace peerlane::test {

inline bool use_first_gpu() {
  void* context = nullptr;
  return cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0 &&
         cuCtxSetCurrent(context) == 0;
}

}  // namespace peerlane::test
