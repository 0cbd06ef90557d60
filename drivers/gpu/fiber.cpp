#include "drivers/gpu/fiber.hpp"

#include <sys/mman.h>

#include <cstring>

#include "drivers/gpu/arithmetic.hpp"
#include "drivers/gpu/pages.hpp"

#if defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#elif defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace peerlane::gpu {

std::span<std::byte> StackPool::take() {
  constexpr std::size_t kStacksPerSlab = 256;
  constexpr std::size_t kPage = 4096;
  // Stacks are a whole number of pages apart, so that the top of one and the canary of the next
  // share a page. Their tops are staggered within it, so that they do not share cache sets.
  const std::size_t stride = align_up(stack_bytes_, kPage) + kPage;
  const std::size_t index = taken_++ % kStacksPerSlab;
  // The first stride of a slab is spare: an overflow of the lowest stack lands there.
  if (index == 0) slabs_.push_back(reserve_pages((kStacksPerSlab + 2) * stride));
  // One that goes on faults at its first page, before it reaches any other memory.
  if (index == 0) mprotect(slabs_.back().get(), kPage, PROT_NONE);
  const auto edge = [&](std::size_t at) { return (at + 1) * stride + kPage - 64 * (1 + at % 29); };
  return {slabs_.back().get() + edge(index), slabs_.back().get() + edge(index + 1)};
}

Fiber::Fiber(std::span<std::byte> stack, Body body, void* argument)
    : Continuation(stack, enter), stack_(stack), body_(body), argument_(argument) {
  std::memcpy(stack_.data(), &kCanary, sizeof(kCanary));
#ifdef __SANITIZE_THREAD__
  sanitizer_fiber_ = __tsan_create_fiber(0);
#endif
}

Fiber::~Fiber() {  // NOLINT(modernize-use-equals-default): not empty under a sanitizer
#if defined(__SANITIZE_THREAD__)
  __tsan_destroy_fiber(sanitizer_fiber_);
#elif defined(__SANITIZE_ADDRESS__)
  __asan_unpoison_memory_region(stack_.data(), stack_.size());
#endif
}

void Fiber::enter(Continuation& own) {
  auto& fiber = static_cast<Fiber&>(own);
  fiber.after_switch(true);
  fiber.body_(fiber.argument_);
}

#if defined(__SANITIZE_THREAD__)

// Not instrumented, because its entry and its exit lie on different fibers.
__attribute__((no_sanitize("thread"))) void Fiber::before_switch(bool inward) {
  if (inward) sanitizer_caller_ = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(inward ? sanitizer_fiber_ : sanitizer_caller_, 0);
}

void Fiber::after_switch(bool /*inward*/) {}

#elif defined(__SANITIZE_ADDRESS__)

void Fiber::before_switch(bool inward) {
  const std::span<const std::byte> to = inward ? stack_ : caller_stack_;
  __sanitizer_start_switch_fiber(inward ? &sanitizer_caller_ : &sanitizer_fiber_, to.data(),
                                 to.size());
}

void Fiber::after_switch(bool inward) {
  const void* bottom = nullptr;
  std::size_t size = 0;
  __sanitizer_finish_switch_fiber(inward ? sanitizer_fiber_ : sanitizer_caller_, &bottom, &size);
  if (inward) caller_stack_ = {static_cast<const std::byte*>(bottom), size};
}

#endif

}  // namespace peerlane::gpu
