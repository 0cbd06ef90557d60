#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "drivers/gpu/types.hpp"
#include "models/core/time.hpp"

namespace peerlane::models {

struct Thread;

/// Finds a kernel's own waiting loops, so that they are parked as `wait` is.
///
/// A thread that comes back to a read with the same stack and registers, having only reread one or
/// two unchanged words, can do nothing else until one of them changes. A loop that counts its turns
/// is therefore never parked. One that reads the clock is parked for a sixteenth of its wait so
/// far, until it is seen to count.
class Spin {
 public:
  /// The thread did something that another could see.
  void reset() { words_ = 0; }
  void read_clock() { timed_ = true; }
  /// The thread read this, or modified it to what it was.
  void saw(const void* word, unsigned size, std::uint64_t value, gpu::Scope scope, Time now);
  /// Before a read. `stack` is from `stack_mark` in the hook that the kernel called.
  void before(Thread& thread, const void* word, const std::byte* stack) {
    if (words_ != 0 && repeats_ >= 2 && word == watches_[0].word) consider(thread, stack);
  }
  [[nodiscard]] bool parked() const { return parked_; }

  /// Where the caller's state begins. The calling function saves every register there.
  [[gnu::always_inline]] static const std::byte* stack_mark() {
    constexpr std::size_t kSavedBelowFrame = 5 * sizeof(void*);
    __builtin_unwind_init();
    return static_cast<const std::byte*>(__builtin_frame_address(0)) - kSavedBelowFrame;
  }

 private:
  /// The latest turn of a loop that reads the clock.
  struct Turns {
    struct Word {
      std::uint64_t value = 0;
      std::uint64_t step = 0;
    };
    Time since = kNever;      ///< Which loop.
    std::vector<Word> words;  ///< Of its stack.
    Time began{};
    Time length{};
    bool counted = false;
  };

  bool counts_turns(const std::uint64_t* stack, std::size_t words, Time now);
  void consider(Thread& thread, const std::byte* stack);

  std::uint8_t words_ = 0;
  bool timed_ = false;
  bool parked_ = false;
  std::uint32_t repeats_ = 0;
  std::uint64_t state_ = 0;
  Time since_{};
  std::array<gpu::Watch, 2> watches_;
  std::unique_ptr<Turns> turns_;
};

}  // namespace peerlane::models
