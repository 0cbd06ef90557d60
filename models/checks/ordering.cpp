#include "models/checks/ordering.hpp"

namespace peerlane::models {
namespace {

using gpu::Scope;

constexpr std::size_t level_of(Scope scope) {
  return static_cast<std::size_t>(scope);
}

std::uintptr_t word_key(const void* word) {
  return reinterpret_cast<std::uintptr_t>(word) & ~std::uintptr_t{3};
}

std::uint32_t rank_in_block(const Thread& thread) {
  return thread.index() % thread.coordinates.block_size.count();
}

}  // namespace

void Ordering::start(Thread& thread) {
  const std::pair<const void*, std::uint64_t> run{&thread.processor, thread.block->run->number};
  if (live_++ == 0 && run != run_) {
    launched_ = counter_;
    next_agent_ = first_thread_;
    indices_.clear();
  }
  run_ = run;
  const gpu::Dim3 place = thread.coordinates.thread;
  if ((place.x | place.y | place.z) == 0) ++blocks_;
  ThreadOrder& order = threads_[&thread];
  order = {next_agent_++, static_cast<std::uint32_t>(thread.index()), 0, &thread.processor,
           blocks_};
  indices_.push_back(order.index);
  thread.order = &order;
  advance(order);
}

void Ordering::end(Thread& thread) {
  --live_;
  ThreadOrder& order = *thread.order;
  if (thread.block->live == 1) {
    drained_.erase(order.block);
  } else if (order.released_at(Scope::system).of(order.agent) != 0) {
    drained_[order.block].push_back(
        {rank_in_block(thread), std::move(order.released[level_of(Scope::system)])});
  }
  *thread.order = {};
}

Ordering::Strength Ordering::strength(gpu::Site site, gpu::Order order, Scope scope, bool reads,
                                      bool writes) {
  using gpu::Order;
  Strength strength{reads && order != Order::relaxed && order != Order::release,
                    writes && order != Order::relaxed && order != Order::acquire, scope};
  if (!strength.acquire && !strength.release) return strength;
  sites_[{site.file, site.line}] |=
      (strength.acquire ? 1 : 0) | (strength.release ? 2 : 0) | (scope != Scope::block ? 4 : 0);
  if (!config_.weaken.names(site)) return strength;
  using enum Weakening::Kind;
  if (config_.weaken.kind == no_acquire) strength.acquire = false;
  if (config_.weaken.kind == no_release) strength.release = false;
  if (config_.weaken.kind == narrower)
    strength.scope = scope == Scope::system ? Scope::device : Scope::block;
  return strength;
}

std::set<std::string> Ordering::weakenings() const {
  std::set<std::string> all;
  for (const auto& [site, kinds] : sites_) {
    for (unsigned kind = 0; kind < 3; ++kind) {
      if ((kinds >> kind & 1) == 0) continue;
      all.insert(Weakening{short_path(site.first), site.second, static_cast<Weakening::Kind>(kind)}
                     .text());
    }
  }
  return all;
}

void Ordering::read(ThreadOrder& thread, const void* word, unsigned size, Strength strength) {
  const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(word) + size;
  for (auto at = words_.lower_bound(word_key(word)); at != words_.end() && at->first < end; ++at) {
    const Released& released = at->second;
    const std::array<bool, 3> within{
        released.block == thread.block,
        released.processor == thread.processor || released.processor == nullptr, true};
    for (std::size_t level = 0; level <= level_of(strength.scope); ++level) {
      if (within[level])
        (strength.acquire ? thread.clock : thread.observed[level]).join(released.clocks[level]);
    }
  }
}

void Ordering::write(ThreadOrder& thread, const void* word, Strength strength, bool modifies,
                     bool to_host, const Place& place) {
  Released& released = words_[word_key(word)];
  if (!modifies || released.block != thread.block) released.clocks[0].clear();
  if (!modifies || released.processor != thread.processor) released.clocks[1].clear();
  if (!modifies) released.clocks[2].clear();
  released.writer = {thread.index, place};
  released.agent = thread.agent;
  released.epoch = thread.epoch;
  released.block = thread.block;
  released.processor = thread.processor;
  for (std::size_t level = 0; level <= level_of(strength.scope); ++level)
    released.clocks[level].join(strength.release ? thread.clock : thread.released[level]);
  // The host's own loads are not seen, so it is taken to acquire all that is released to it.
  if (to_host) host_.join(released.clocks[level_of(Scope::system)]);
  if (strength.release) advance(thread);
}

void Ordering::fence(ThreadOrder& thread, Strength strength) {
  for (std::size_t level = 0; strength.acquire && level <= level_of(strength.scope); ++level)
    thread.clock.join(thread.observed[level]);
  if (!strength.release) return;
  for (std::size_t level = 0; level <= level_of(strength.scope); ++level)
    thread.released[level] = thread.clock;
  advance(thread);
}

void Ordering::meet(const std::vector<Thread*>& threads, bool lanes) {
  if (threads.empty() ||
      !strength(threads.front()->site, gpu::Order::release, Scope::block, false, true).release)
    return;
  Clock all;
  const Thread& first = *threads.front();
  if (const auto found = drained_.find(first.order->block); found != drained_.end()) {
    for (const auto& [rank, clock] : found->second) {
      const bool in_warp = rank / gpu::kWarpSize == rank_in_block(first) / gpu::kWarpSize;
      if (!lanes || (in_warp && (first.lane_mask >> rank % gpu::kWarpSize & 1) != 0))
        all.join(clock);
    }
  }
  for (const Thread* thread : threads) all.join(thread->order->clock);
  for (Thread* thread : threads) {
    thread->order->clock = all;
    advance(*thread->order);
  }
}

void Ordering::publish(const void* word, const Clock& clock, bool near) {
  words_[word_key(word)] = {{Clock{}, near ? clock : Clock{}, clock}};
}

const Origin* Ordering::writer_of(const void* word) const {
  const auto found = words_.find(word_key(word));
  return found == words_.end() || found->second.processor == nullptr ? nullptr
                                                                     : &found->second.writer;
}

bool Ordering::follows_last_write(const ThreadOrder& thread, const void* word) const {
  const auto found = words_.find(word_key(word));
  return found == words_.end() || ordered(found->second.agent, found->second.epoch, thread.clock);
}

void Ordering::forget(const void* start, std::size_t bytes) {
  words_.erase(words_.lower_bound(word_key(start)),
               words_.lower_bound(reinterpret_cast<std::uintptr_t>(start) + bytes));
}

}  // namespace peerlane::models
