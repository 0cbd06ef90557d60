#pragma once

#include "drivers/fs/disk.hpp"
#include "drivers/fs/layout.hpp"
#include "drivers/fs/server.hpp"
#include "drivers/nvme/array.hpp"

namespace peerlane::fs {

/// What a volume lies on. Kernels reach it through `volume`, and the host as a Disk while no kernel
/// runs. What it hands out lasts as long as it does.
class Medium : public Disk {
 public:
  explicit Medium(gpu::Host& host) : host_(host) {}

  [[nodiscard]] gpu::Host& host() const { return host_; }
  /// For the first `threads` threads of a grid.
  virtual Volume volume(std::uint32_t threads) = 0;
  /// Memory of the GPU that blocks can move to and from.
  virtual nvme::Buffer make_buffer(std::uint64_t bytes);
  /// Beyond these, more workers would slow it down.
  [[nodiscard]] virtual Copiers copiers() const { return {}; }
  /// The most blocks that a worker reads before it checks them. At least one.
  [[nodiscard]] virtual std::uint32_t read_blocks() const { return kChunkBlocks; }
  /// The host's part while a kernel runs.
  virtual void tend() {}

 protected:
  gpu::Host& host_;
  std::vector<gpu::Memory> memory_;
};

/// A RAM drive in the GPU's memory.
std::unique_ptr<Medium> ram_medium(gpu::Host& host, std::uint64_t bytes);
/// The array's drives, reached by peer DMA. Group g lies on drive g % drives, whatever the array's
/// own stripe is, so mirrors are on different drives when the volume's members divide the drives.
std::unique_ptr<Medium> nvme_medium(gpu::Host& host, nvme::Array& array);
std::unique_ptr<Medium> pmem_medium(gpu::Host& host, pmem::Mapping& mapping);
/// A disk that only the host reaches, such as an image file. `tend` makes the kernels' transfers,
/// and throws what the disk throws.
std::unique_ptr<Medium> relayed_medium(gpu::Host& host, Disk& disk);

}  // namespace peerlane::fs
