#include "drivers/fs/device.hpp"
#include "drivers/gpu/kernel.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

__global__ void transfer_kernel(const TransferArguments arguments) {
  const std::uint32_t first = gpu::thread_index() * kChunkBlocks;
  if (first != 0 && first >= arguments.count) return;
  if (!move_on_drives(arguments.volume.drives, gpu::thread_index(), arguments.transfer,
                      arguments.block + first, lesser(arguments.count - first, kChunkBlocks),
                      arguments.buffer, arguments.buffer.data + std::uint64_t{first} * kBlock)) {
    gpu::update(*arguments.failures, Update::add, 1, Order::relaxed, Scope::device);
  }
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs

PEERLANE_EXPORT_KERNEL(peerlane::fs::TransferArguments, peerlane::fs::transfer_kernel)
