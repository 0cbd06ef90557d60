#pragma once

#include <vector>

#include "drivers/fs/layout.hpp"
#include "drivers/gpu/host.hpp"

namespace peerlane::fs {

/// The most workers that move files' blocks from and to the volume at once. Zero sets no bound.
struct Copiers {
  std::uint32_t readers = 0;
  std::uint32_t writers = 0;
};

struct ServiceOptions {
  std::uint32_t clients = 1;  ///< The most GPU threads that make calls.
  std::uint32_t cpu_clients = 0;
  std::uint32_t window = 8;  ///< The chunks that one client has in flight.
  std::uint32_t workers = 512;
  std::uint32_t rings = 16;
  std::uint32_t journal_threads = 64;
  Nanoseconds block_time{};  ///< See Volume::block_time.
  Copiers copiers;           ///< Where this sets no bound, Medium::copiers does.
};

/// The host's side of whatever answers clients' calls. What it hands out lasts as long as it does.
class Server {
 public:
  virtual ~Server() = default;

  /// Prepares one kernel with that many clients, at most those of the options. The last must have
  /// ended. Files stay open from kernel to kernel.
  virtual Handle begin(std::uint32_t clients, std::uint32_t cpu_clients) = 0;
  /// GPU memory for clients' data. Whole blocks move to and from it without a copy.
  virtual std::byte* make_buffer(std::uint64_t bytes) = 0;
  /// Call this again and again while the kernel runs.
  virtual void tend() = 0;
};

/// A grid for the service and the clients. Threads of a warp take turns wherever they diverge, so
/// it spreads them over as many warps as a GPU surely keeps resident.
inline gpu::Grid grid_for(const Handle& handle) {
  constexpr std::uint32_t kMostBlocks = 768;
  const std::uint32_t threads = greater(handle.service_threads() + handle.clients, 1U);
  return gpu::Grid::covering(threads, divide_up(threads, kMostBlocks));
}

}  // namespace peerlane::fs
