#pragma once

#include "drivers/fs/table.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

/// Neighbouring blocks of one group.
struct Run {
  std::uint32_t start = 0;
  std::uint32_t count = 0;
};

/// The allocator of data blocks. It has no lock: each worker searches from a place of its own, and
/// claims a run with one compare-and-swap.
class Space {
 public:
  PEERLANE_DEVICE explicit Space(State& state) : state_(state) {}

  [[nodiscard]] PEERLANE_DEVICE std::uint32_t member_of(std::uint32_t block) const {
    return block / kChunkBlocks % state_.superblock.members;
  }

  /// Up to `wanted` blocks on the first member from `member` on that has any, except `avoided`.
  PEERLANE_OUTLINED Run take(Scratch& scratch, std::uint32_t wanted, std::uint32_t member,
                             std::uint32_t avoided = kMostMembers) const {
    const std::uint32_t members = state_.superblock.members;
    for (std::uint32_t i = 0; i < members; ++i) {
      const std::uint32_t one = (member + i) % members;
      if (one == avoided) continue;
      if (const Run run = take_on(one, scratch.cursors[one], wanted); run.count != 0) return run;
    }
    return {};
  }

  /// Frees blocks that no durable record refers to.
  PEERLANE_OUTLINED void release(std::uint32_t group, std::uint32_t bits) const {
    if (bits == 0) return;
    gpu::update(state_.block_bits[group], Update::bit_and, ~bits, Order::release, Scope::device);
    add(state_.counters.used_blocks[group % state_.superblock.members], -__popc(bits));
  }
  PEERLANE_DEVICE void release(Run run) const {
    release(run.start / kChunkBlocks, run_bits(run.start, run.count));
  }

  /// Frees blocks with the next commit. Until then a crash brings back the records that refer to
  /// them, so they must not be written. The caller holds the gate.
  PEERLANE_OUTLINED void retire(Run run) const {
    const std::uint32_t group = run.start / kChunkBlocks;
    if (gpu::update(state_.freed_bits[group], Update::bit_or, run_bits(run.start, run.count),
                    Order::relaxed, Scope::device) == 0) {
      state_.freed_groups[add(state_.freed_count, 1)] = group;
    }
  }

 private:
  PEERLANE_DEVICE Run take_on(std::uint32_t member, std::uint32_t& row,
                              std::uint32_t wanted) const {
    // After this many groups, a shorter run is better than a longer search.
    constexpr std::uint32_t kPatience = 16;
    const Superblock& superblock = state_.superblock;
    const std::uint32_t rows = superblock.groups / superblock.members;
    std::uint64_t& used = state_.counters.used_blocks[member];
    if (look(used) == std::uint64_t{rows} * kChunkBlocks) return {};
    for (std::uint32_t tried = 0; tried < rows + kPatience;) {
      const std::uint32_t group = row * superblock.members + member;
      const std::uint32_t seen = look(state_.block_bits[group]);
      // Each bit of `starts` begins a free run of `count` blocks.
      std::uint32_t starts = ~seen;
      std::uint32_t count = 1;
      for (; count < wanted && (starts & starts >> 1) != 0; ++count) starts &= starts >> 1;
      if (starts == 0 || (count < wanted && tried < kPatience)) {
        row = (row + 1) % rows;
        ++tried;
        continue;
      }
      const Run run{group * kChunkBlocks + __ffs(starts) - 1, count};
      if (gpu::compare_exchange(state_.block_bits[group], seen, seen | run_bits(run.start, count),
                                Order::acquire, Scope::device) == seen) {
        add(used, count);
        return run;
      }
    }
    return {};
  }

  State& state_;
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
