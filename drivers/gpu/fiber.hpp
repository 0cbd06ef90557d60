#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "drivers/gpu/continuation.hpp"
#include "drivers/gpu/prefetch.hpp"

namespace peerlane::gpu {

/// Stacks for fibers. A process can have only some 32,000 guard pages, so these have none, and
/// Fiber checks a canary instead.
class StackPool {
 public:
  explicit StackPool(std::size_t stack_bytes) : stack_bytes_(stack_bytes) {}

  /// The stack lasts as long as the pool.
  std::span<std::byte> take();

 private:
  std::size_t stack_bytes_;
  std::size_t taken_ = 0;
  std::vector<std::shared_ptr<std::byte>> slabs_;
};

/// A stackful coroutine that stays on one CPU thread. Destroying it abandons whatever it was doing.
class Fiber : private Continuation {
 public:
  /// Must neither return nor throw.
  using Body = void (*)(void* argument);

  Fiber(std::span<std::byte> stack, Body body, void* argument);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Runs the fiber until it suspends.
  void resume() {
    before_switch(true);
    swap();
    after_switch(false);
  }

  /// Called by the fiber itself.
  void suspend() {
    before_switch(false);
    swap();
    after_switch(true);
  }

  /// Asks for the stack of a fiber that has long been suspended, and will soon be resumed.
  [[gnu::always_inline]] void prefetch() const {
    constexpr std::size_t kMost = 2048;
    const auto used = static_cast<std::size_t>(stack_top() - stack_pointer());
    gpu::prefetch(stack_pointer(), used < kMost ? used : kMost);
    prefetch_canary();
  }
  [[gnu::always_inline]] void prefetch_canary() const { __builtin_prefetch(stack_.data()); }

  using Continuation::stack_pointer;
  [[nodiscard]] const std::byte* stack_top() const { return stack_.data() + stack_.size(); }
  [[nodiscard]] bool on_stack(const void* pointer) const {
    return pointer >= stack_.data() && pointer < stack_top();
  }
  /// Whether the suspended fiber is, or has been, beyond the end of its stack.
  [[nodiscard]] bool overflowed() const {
    return stack_pointer() < stack_.data() ||
           std::memcmp(stack_.data(), &kCanary, sizeof(kCanary)) != 0;
  }

 private:
  static constexpr std::uint64_t kCanary = 0xfee1dead5ac4ed00;

  static void enter(Continuation& own);

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  void before_switch(bool inward);
  void after_switch(bool inward);
  void* sanitizer_fiber_ = nullptr;
  void* sanitizer_caller_ = nullptr;
  std::span<const std::byte> caller_stack_;
#else
  void before_switch(bool /*inward*/) {}
  void after_switch(bool /*inward*/) {}
#endif

  std::span<std::byte> stack_;
  Body body_;
  void* argument_;
};

}  // namespace peerlane::gpu
