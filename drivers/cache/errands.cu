// The kernel behind the host's calls. Loading and saving go through the cache, so they agree with
// what kernels see.

#include "drivers/cache/drive_store.hpp"
#include "drivers/gpu/kernel.hpp"

namespace peerlane::cache {
inline namespace PEERLANE_BUILD {

/// The host learns of a failure from the cache.
__global__ void run_errand(const Errand errand) {
  const DriveCache cache = open(errand.view);
  const std::uint32_t thread = gpu::thread_index();
  const std::uint32_t threads = gridDim.x * blockDim.x;
  if (errand.kind == Errand::Kind::flush) {
    static_cast<void>(cache.flush_store());
    return;
  }
  if (errand.kind == Errand::Kind::write_back) {
    cache.settle(thread, threads);
    static_cast<void>(cache.write_back(thread, threads));
    return;
  }
  const std::uint64_t line = cache.layout().line_bytes();
  for (std::uint64_t at = thread * line; at < errand.bytes; at += threads * line) {
    const std::uint64_t bytes = lesser(line, errand.bytes - at);
    const Status status = errand.kind == Errand::Kind::load
                              ? cache.write(errand.address + at, bytes, errand.staging + at)
                              : cache.read(errand.address + at, bytes, errand.staging + at);
    if (!status.ok()) return;
  }
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::cache

PEERLANE_EXPORT_KERNEL(peerlane::cache::Errand, peerlane::cache::run_errand)
