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

/// A counter moves by the same step in two turns of different length, which no time does.
__attribute__((no_sanitize("address"))) bool Spin::counts_turns(const std::uint64_t* stack,
                                                                std::size_t words, Time now) {
  if (!turns_) turns_ = std::make_unique<Turns>();
  Turns& turns = *turns_;
  const bool first = turns.since != since_ || turns.words.size() != words;
  if (first) turns = {.since = since_, .words = std::vector<Turns::Word>(words)};
  const Time length = now - std::exchange(turns.began, now);
  const bool uneven = std::chrono::abs(length - std::exchange(turns.length, length)) > 2ns;
  for (std::size_t i = 0; i < words; ++i) {
    Turns::Word& word = turns.words[i];
    const std::uint64_t step = first ? 0 : stack[i] - word.value;
    turns.counted = turns.counted || (uneven && step != 0 && step == word.step);
    word = {stack[i], step};
  }
  return turns.counted;
}

__attribute__((noinline, no_sanitize("address"))) void Spin::consider(Thread& thread,
                                                                      const std::byte* stack) {
  constexpr std::uint32_t kShare = 16;
  const auto* bottom = reinterpret_cast<const std::uint64_t*>(stack);
  const auto* top = reinterpret_cast<const std::uint64_t*>(thread.fiber.stack_top());
  gpu::Limit limit;
  if (timed_) {
    if (repeats_ + 1 < kShare || counts_turns(bottom, top - bottom, thread.clock) ||
        repeats_ < kShare)
      return;
    limit.deadline =
        std::chrono::ceil<Nanoseconds>(thread.clock + (thread.clock - since_) / kShare);
  } else {
    std::uint64_t state = 1;
    for (const auto* at = bottom; at < top; ++at) state = mix(state + *at);
    if (std::exchange(state_, state) != state) return;
  }
  parked_ = true;
  thread.processor.wait(thread, watches_[0], words_ == 2 ? watches_[1] : gpu::Watch{}, limit);
  parked_ = false;
}

}  // namespace peerlane::models
