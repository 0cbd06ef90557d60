#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <cuda/atomic>

#include "kernels.hpp"

namespace cg = cooperative_groups;

namespace {

constexpr int kMostSteps = 8;

struct Litmus {
  LitmusStep steps[4][kMostSteps];
  unsigned variables[3];
  unsigned seen[4][kMostSteps];
};

template <cuda::thread_scope Scope>
__device__ unsigned perform(LitmusStep step, unsigned& variable) {
  const auto order = static_cast<cuda::memory_order>(step.order);
  const cuda::atomic_ref<unsigned, Scope> atomic(variable);
  if (step.kind == 'w') variable = 1;
  if (step.kind == 'r') return variable;
  if (step.kind == 's') atomic.store(1, order);
  if (step.kind == 'l') return atomic.load(order);
  if (step.kind == 'a') atomic.fetch_add(1, order);
  if (step.kind == 'u') atomic.wait(0, order);
  if (step.kind == 'f') cuda::atomic_thread_fence(order, Scope);
  if (step.kind == 'b') __syncthreads();
  return 0;
}

__global__ void litmus(Litmus* test) {
  const unsigned thread = blockIdx.x + threadIdx.x;
  for (int i = 0; test->steps[thread][i].kind != 0; ++i) {
    const LitmusStep step = test->steps[thread][i];
    unsigned& variable = test->variables[step.variable];
    test->seen[thread][i] = step.scope == 0 ? perform<cuda::thread_scope_block>(step, variable)
                                            : perform<cuda::thread_scope_device>(step, variable);
  }
}

template <unsigned Tile>
__global__ void sum_ranks(unsigned* sums, bool synchronise) {
  __shared__ unsigned by_tile[1024 / Tile], tiles;
  extern __shared__ unsigned ranks[];
  const cg::thread_block block = cg::this_thread_block();
  const auto tile = cg::tiled_partition<Tile>(block);
  ranks[block.thread_rank()] = block.thread_rank() + blockIdx.x;
  if (block.thread_rank() == 0) tiles = tile.meta_group_size();
  if (synchronise) block.sync();
  unsigned sum = ranks[block.size() - 1 - block.thread_rank()];
  for (unsigned distance = Tile / 2; distance != 0; distance /= 2)
    sum += tile.shfl_down(sum, distance);
  if (tile.thread_rank() == 0) by_tile[tile.meta_group_rank()] = sum;
  cg::sync(block);
  for (unsigned i = 0; block.thread_rank() == 0 && i < tiles; ++i) sums[blockIdx.x] += by_tile[i];
}

struct Counter {
  cuda::atomic<bool, cuda::thread_scope_device> locked;
  unsigned value;
};

__global__ void count(Counter* counter) {
  while (counter->locked.exchange(true, cuda::memory_order_acquire)) __nanosleep(50);
  ++counter->value;
  counter->locked.store(false, cuda::memory_order_release);
}

__global__ void wait_for_flag(Loop loop, unsigned* words) {
  if (threadIdx.x == 1) {
    if (loop != Loop::timed_and_counted) __nanosleep(1'000'000'000);
    if (loop == Loop::volatile_flag) *static_cast<volatile unsigned*>(words) = 1;
    return;
  }
  unsigned turns = 0;
  if (loop == Loop::volatile_flag || loop == Loop::never_set) {
    while (*static_cast<volatile unsigned*>(words) == 0) {
    }
  } else if (loop == Loop::timed_and_counted) {
    while (atomicAdd(words, 0) == 0 && clock64() >= 0 && ++turns != 400) {
    }
  } else if (loop == Loop::timed) {
    while (atomicAdd(words, 0) == 0 && clock64() < 3'000'000'000) {
    }
  } else {
    while (atomicAdd(words, 0) == 0 && (++turns != 1000 || loop != Loop::counted)) {
    }
  }
  words[1] = turns;
}

__global__ void add_late(unsigned long long* word) {
  __nanosleep(1'000'000);
  atomicAdd_system(word, 1);
}

template <class T>
T* zeroed(std::size_t count) {
  T* memory = nullptr;
  cudaMalloc(&memory, count * sizeof(T));
  cudaMemset(memory, 0, count * sizeof(T));
  return memory;
}

template <class T>
T fetched(const T* from) {
  T value{};
  cudaMemcpy(&value, from, sizeof(T), cudaMemcpyDeviceToHost);
  return value;
}

}  // namespace

std::string run_litmus(const std::vector<std::vector<LitmusStep>>& threads, bool one_block) {
  Litmus test{};
  for (std::size_t t = 0; t < threads.size(); ++t)
    std::copy(threads[t].begin(), threads[t].end(), test.steps[t]);
  auto* copy = zeroed<Litmus>(1);
  cudaMemcpy(copy, &test, sizeof(test), cudaMemcpyHostToDevice);
  const auto count = static_cast<unsigned>(threads.size());
  litmus<<<one_block ? 1 : count, one_block ? count : 1>>>(copy);
  test = fetched(copy);
  cudaFree(copy);
  std::string outcome;
  for (std::size_t t = 0; t < threads.size(); ++t) {
    for (std::size_t i = 0; i < threads[t].size(); ++i) {
      if (threads[t][i].kind == 'r' || threads[t][i].kind == 'l')
        outcome += std::to_string(test.seen[t][i]);
    }
  }
  return outcome;
}

std::vector<unsigned> sum_by_block(unsigned blocks, unsigned threads, bool synchronise) {
  std::vector<unsigned> sums(blocks);
  auto* copy = zeroed<unsigned>(blocks);
  sum_ranks<8><<<blocks, threads, threads * sizeof(unsigned)>>>(copy, synchronise);
  cudaMemcpy(sums.data(), copy, blocks * sizeof(unsigned), cudaMemcpyDeviceToHost);
  return sums;
}

unsigned count_under_lock(unsigned blocks, unsigned threads) {
  auto* counter = zeroed<Counter>(1);
  count<<<blocks, threads>>>(counter);
  return fetched(&counter->value);
}

unsigned wait_in(Loop loop) {
  auto* words = zeroed<unsigned>(2);
  wait_for_flag<<<1, 2>>>(loop, words);
  return fetched(words + 1);
}

void add_to_host_word(const std::function<void(std::uint64_t*)>& meanwhile) {
  unsigned long long* word = nullptr;
  cudaMallocHost(&word, sizeof(*word));
  add_late<<<1, 1>>>(word);
  meanwhile(reinterpret_cast<std::uint64_t*>(word));
  cudaDeviceSynchronize();
}
