#pragma once

// Launchers of the kernels in kernels.cu and own_queue.cu. Each waits for its kernel.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

/// One step of a litmus test's thread, on the variable `x`, `y` or `z`. A write stores 1.
struct LitmusStep {
  /// `w` and `r` are plain; `s`, `l`, `a` and `u` store, load, add and load until it is not 0;
  /// `f` is a fence and `b` a barrier.
  char kind = 0;
  int variable = 0;
  int order = 0;
  int scope = 1;
};
/// Returns a digit for each `r` and `l`, thread by thread.
std::string run_litmus(const std::vector<std::vector<LitmusStep>>& threads, bool one_block);

/// Each block adds up its threads' ranks, in static and dynamic shared memory and by tiles.
std::vector<unsigned> sum_by_block(unsigned blocks, unsigned threads, bool synchronise);
/// Threads add to a plain counter under a spin lock of cuda::atomic.
unsigned count_under_lock(unsigned blocks, unsigned threads);

enum class Loop { volatile_flag, never_set, counted, timed, timed_and_counted, counting_for_ever };
/// One thread waits in that loop. Another sets its flag after a second, if at all. Returns what the
/// waiter counted.
unsigned wait_in(Loop loop);
/// A kernel adds to a word of host memory, which `meanwhile` is given while it runs.
void add_to_host_word(const std::function<void(std::uint64_t*)>& meanwhile);

/// What a driver needs of its platform.
struct Platform {
  std::function<std::uint32_t(std::uint32_t)> read;
  std::function<void(std::uint32_t, std::uint32_t)> write;
  std::function<std::uint64_t(void*)> bus_address;  ///< Of an allocation of up to 64 KiB.
  volatile std::uint32_t* registers;
};
enum class QueueBug {
  none,
  no_fence_before_doorbell,
  no_fence_after_poll,
  slot_rewritten,
  wide_doorbell
};
/// Brings a controller up, and has thread t read sector t through one small queue. Returns each
/// sector's first word.
std::vector<std::uint32_t> read_through_own_queue(const Platform& platform, unsigned threads,
                                                  QueueBug bug);
