#include "models/gpu/spin.hpp"

#include <utility>

#include "models/gpu/processor.hpp"

namespace peerlane::models {

void Spin::saw(const void* word, unsigned size, std::uint64_t value, gpu::Scope scope, Time now) {
  unsigned at = 0;
  while (at < words_ && watches_[at].word != word) ++at;
  if (at < words_ && watches_[at].value == value) {
    repeats_ += at == 0 ? 1 : 0;
    return;
  }
  if (at == watches_.size()) at = words_ = 0;
  if (at == words_) ++words_;
  watches_[at] = {
      word, ~std::uint64_t{0}, value, static_cast<std::uint8_t>(size), gpu::Watch::Test::different,
      scope};
  repeats_ = 0;
  state_ = 0;
  timed_ = false;
  since_ = now;
}

__attribute__((no_sanitize("address"))) void Spin::consider(Thread& thread,
                                                            const std::byte* stack) {
  constexpr std::uint32_t kShare = 16;
  gpu::Limit limit;
  if (timed_) {
    if (repeats_ < kShare) return;
    limit.deadline =
        std::chrono::ceil<Nanoseconds>(thread.clock + (thread.clock - since_) / kShare);
  } else {
    std::uint64_t state = 1;
    const auto* top = reinterpret_cast<const std::uint64_t*>(thread.fiber.stack_top());
    for (const auto* at = reinterpret_cast<const std::uint64_t*>(stack); at < top; ++at)
      state = mix(state + *at);
    if (std::exchange(state_, state) != state) return;
  }
  parked_ = true;
  thread.processor.wait(thread, watches_[0], words_ == 2 ? watches_[1] : gpu::Watch{}, limit);
  parked_ = false;
}

}  // namespace peerlane::models
