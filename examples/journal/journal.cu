#include "drivers/nvme/client.hpp"
#include "journal.hpp"

using peerlane::nvme::Buffer;
using peerlane::nvme::Client;
using peerlane::nvme::Status;
using peerlane::nvme::Volume;

__device__ void compute(unsigned page, const Buffer& buffer, unsigned* ready) {
  auto* words = reinterpret_cast<unsigned*>(buffer.data);
  for (unsigned i = page * kPageWords; i < (page + 1) * kPageWords; ++i) words[i] = i;
  __threadfence();  // Releases the page.
  atomicExch(&ready[page], 1);
}

__device__ void store(unsigned page, const Volume& volume, const Buffer& buffer, unsigned* ready,
                      unsigned* failures) {
  while (atomicAdd(&ready[page], 0) == 0) __nanosleep(100);
  __threadfence();  // Acquires the page.
  const unsigned offset = page * kPageBytes;
  if (Client(volume, page).write(offset, kPageBytes, buffer, offset) != Status::success)
    atomicAdd(failures, 1);
}

// One block computes the pages, and another writes each as soon as it is ready.
__global__ void journal(Volume volume, Buffer buffer, unsigned* ready, unsigned* failures) {
  if (blockIdx.x == 0) compute(threadIdx.x, buffer, ready);
  if (blockIdx.x == 1) store(threadIdx.x, volume, buffer, ready, failures);
}

void start_journal(const Volume& volume, const Buffer& buffer, unsigned pages, unsigned* ready,
                   unsigned* failures) {
  journal<<<2, pages>>>(volume, buffer, ready, failures);
}
