#pragma once

#include "drivers/fs/layout.hpp"
#include "drivers/gpu/copy.hpp"
#include "drivers/gpu/work.hpp"
#include "drivers/nvme/client.hpp"
#include "drivers/pmem/pmem.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

using gpu::copy_bytes;
using gpu::Order;
using gpu::Scope;
using gpu::Update;

PEERLANE_DEVICE inline bool move_on_drives(const nvme::Volume& drives, std::uint32_t index,
                                           Transfer transfer, std::uint32_t block,
                                           std::uint32_t count, const nvme::Buffer& buffer,
                                           const std::byte* data) {
  nvme::Client client(drives, index);
  if (transfer == Transfer::flush) return client.flush() == nvme::Status::success;
  const std::uint64_t offset = std::uint64_t{block} * kBlock;
  const std::uint64_t bytes = std::uint64_t{count} * kBlock;
  return (transfer == Transfer::read
              ? client.read(offset, bytes, buffer, data - buffer.data)
              : client.write(offset, bytes, buffer, data - buffer.data)) == nvme::Status::success;
}

/// One thread's access to the blocks of a volume of any kind.
class Device {
 public:
  /// Threads that run at the same time need different indices.
  PEERLANE_DEVICE Device(const Volume& volume, std::uint32_t index)
      : volume_(volume), index_(index) {}

  /// `data` lies in `buffer`. A flush covers the writes of all threads that have settled.
  PEERLANE_OUTLINED bool move(Transfer transfer, std::uint32_t block, std::uint32_t count,
                              const nvme::Buffer& buffer, std::byte* data) const {
    const std::uint64_t offset = std::uint64_t{block} * kBlock;
    const std::uint64_t bytes = std::uint64_t{count} * kBlock;
    const bool reads = transfer == Transfer::read;
    if (volume_.kind == Volume::Kind::relayed) return relay(transfer, block, count, data);
    if (volume_.kind == Volume::Kind::nvme)
      return move_on_drives(volume_.drives, index_, transfer, block, count, buffer, data);
    if (transfer == Transfer::flush) return true;
    if (volume_.kind == Volume::Kind::pmem) {
      return reads ? pmem::read(volume_.region, offset, data, bytes)
                   : pmem::write(volume_.region, offset, data, bytes);
    }
    copy(reads ? data : volume_.ram + offset, reads ? volume_.ram + offset : data, bytes);
    return true;
  }

  /// Ends a series of writes. PMem has no flush for all threads: each persists its own.
  PEERLANE_DEVICE void settle() const {
    if (volume_.kind == Volume::Kind::pmem) pmem::persist(volume_.region);
  }

  PEERLANE_DEVICE void copy(std::byte* to, const std::byte* from, std::uint64_t bytes) const {
    copy_bytes(to, from, bytes);
    spend(bytes);
  }

  PEERLANE_OUTLINED std::uint32_t checksum_of(const std::byte* block) const {
    spend(kBlock);
    return data_checksum(block);
  }

  /// Accounts for a pass over that many bytes.
  PEERLANE_DEVICE void spend(std::uint64_t bytes) const {
    gpu::compute(Nanoseconds(volume_.block_time.count() * bytes / kBlock));
  }

 private:
  PEERLANE_DEVICE bool relay(Transfer transfer, std::uint32_t block, std::uint32_t count,
                             std::byte* data) const {
    Relay& relay = volume_.relays[index_];
    relay.transfer = transfer;
    relay.block = block;
    relay.count = count;
    relay.data = data;
    const std::uint64_t number = gpu::load(relay.posted, Order::relaxed, Scope::system) + 1;
    gpu::store(relay.posted, number, Order::release, Scope::system);
    gpu::wake_host();
    gpu::wait(gpu::at_least(relay.answered, number, Scope::system));
    return relay.succeeded;
  }

  const Volume& volume_;
  std::uint32_t index_;
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
