#pragma once

// Thread-block groups, their tiles and coalesced groups, for users' files in the simulator.

#include "drivers/gpu/device.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
namespace cooperative_groups {
inline namespace PEERLANE_BUILD {

using peerlane::gpu::Site;

class thread_block {
 public:
  static void sync(Site site = Site::here()) { __syncthreads(site); }
  static unsigned thread_rank() { return blockDim.rank(threadIdx); }
  static unsigned num_threads() { return blockDim.count(); }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
};

/// Some lanes of a warp. Ranks, and the bits of votes, count those lanes alone.
class coalesced_group {
 public:
  explicit coalesced_group(unsigned lanes) : lanes_(lanes) {}

  void sync(Site site = Site::here()) const { __syncwarp(lanes_, site); }
  [[nodiscard]] unsigned thread_rank() const {
    return __popc(lanes_ & ((1U << peerlane::gpu::current_coordinates->lane) - 1));
  }
  [[nodiscard]] unsigned num_threads() const { return __popc(lanes_); }
  [[nodiscard]] unsigned size() const { return num_threads(); }

  template <class T>
  T shfl(T value, unsigned rank, Site site = Site::here()) const {
    unsigned lanes = lanes_;
    for (rank %= size(); rank != 0; --rank) lanes &= lanes - 1;
    return __shfl_sync(lanes_, value, __ffs(lanes) - 1, warpSize, site);
  }
  template <class T>
  T shfl_up(T value, unsigned delta, Site site = Site::here()) const {
    return shfl(value, thread_rank() - (thread_rank() >= delta ? delta : 0), site);
  }
  template <class T>
  T shfl_down(T value, unsigned delta, Site site = Site::here()) const {
    return shfl(value, thread_rank() + (thread_rank() + delta < size() ? delta : 0), site);
  }
  template <class T>
  T shfl_xor(T value, unsigned bits, Site site = Site::here()) const {
    return shfl(value, thread_rank() ^ bits, site);
  }
  int any(int vote, Site site = Site::here()) const { return __any_sync(lanes_, vote, site); }
  int all(int vote, Site site = Site::here()) const { return __all_sync(lanes_, vote, site); }
  unsigned ballot(int vote, Site site = Site::here()) const {
    return ranks_of(__ballot_sync(lanes_, vote, site));
  }
  template <class T>
  unsigned match_any(T value, Site site = Site::here()) const {
    return ranks_of(__match_any_sync(lanes_, value, site));
  }

 private:
  [[nodiscard]] unsigned ranks_of(unsigned chosen) const {
    unsigned ranks = 0;
    for (unsigned left = lanes_, rank = 0; left != 0; left &= left - 1, ++rank)
      ranks |= (chosen >> (__ffs(left) - 1) & 1) << rank;
    return ranks;
  }

  unsigned lanes_;
};

template <unsigned Size, class Parent = void>
class thread_block_tile : public coalesced_group {
  static_assert(std::has_single_bit(Size) && Size <= 32, "the simulator's tiles lie within a warp");

 public:
  thread_block_tile()
      : coalesced_group(~0U >> (32 - Size)
                                   << peerlane::gpu::current_coordinates->lane / Size * Size) {}
  static unsigned meta_group_rank() { return thread_block::thread_rank() / Size; }
  static unsigned meta_group_size() { return (thread_block::size() + Size - 1) / Size; }
};

inline thread_block this_thread_block() {
  return {};
}
inline coalesced_group coalesced_threads(Site site = Site::here()) {
  return coalesced_group(__activemask(site));
}
template <unsigned Size, class Parent>
thread_block_tile<Size> tiled_partition(const Parent& /*parent*/) {
  return {};
}
template <class Group>
void sync(const Group& group, Site site = Site::here()) {
  group.sync(site);
}
/// The simulator has no cooperative launch.
void this_grid() = delete;

}  // namespace PEERLANE_BUILD
}  // namespace cooperative_groups
// NOLINTEND(readability-identifier-naming)
