#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace peerlane::gpu {

/// What makes the memory below a stack fault.
enum class Guard : std::uint8_t {
  none,
  protection,  ///< It takes two of the process's some 65,000 mappings.
  marker,      ///< Linux has these since 6.13, in any number.
};

struct Stack {
  /// The top of a guard, which an overflow may use until it is reported. A page lies below that.
  static constexpr std::size_t kReserve = std::size_t{32} << 10;

  /// Makes the reserve usable if `address` lies in it, and says whether. Safe in a signal handler.
  bool open_reserve(const void* address);

  std::span<std::byte> bytes;
  Guard guard = Guard::none;
};

/// Stacks for fibers, each with the best guard that is left. One without has that room as more
/// stack, and Fiber checks a canary at its end.
class StackPool {
 public:
  /// The most stacks of a process that Guard::protection serves.
  static constexpr std::size_t kMostProtected = 8192;

  explicit StackPool(std::size_t stack_bytes, Guard best = Guard::marker)
      : stack_bytes_(stack_bytes), best_(best) {}
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool();

  /// The stack lasts as long as the pool, and is for the calling CPU thread. Another must first
  /// call catch_stack_faults.
  Stack take();

 private:
  Guard guard(std::byte* start, std::size_t bytes);

  std::size_t stack_bytes_;
  Guard best_;
  std::size_t taken_ = 0;
  std::size_t protected_ = 0;
  std::vector<std::shared_ptr<std::byte>> slabs_;
};

}  // namespace peerlane::gpu
