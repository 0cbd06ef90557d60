#include <cstring>

#include "drivers/cache/array.hpp"
#include "drivers/gpu/kernel.hpp"
#include "tests/cache/test_kernels.hpp"

namespace peerlane::test {
inline namespace PEERLANE_BUILD {

__global__ void sum_rows(const Gather gather) {
  const cache::DriveCache cache = cache::open(gather.storage);
  const cache::Array<float> sums(cache, gather.sums);
  const std::uint32_t thread = gpu::thread_index();
  if (thread >= sums.size()) return;

  cache::Handle<const float> table({cache, gather.table});
  float sum = 0;
  for (std::uint64_t i = 0; i < gather.row_size; ++i) {
    const float* value = table.at(gather.rows[thread] * gather.row_size + i);
    if (value == nullptr) return;
    sum += *value;
  }
  table.release();
  static_cast<void>(sums.set(thread, sum));
}

/// A store that fails on request, and has no asynchronous reads.
struct MemoryStore {
  PEERLANE_DEVICE static bool fails(std::uint64_t& left) {
    gpu::sleep_until(gpu::now() + Nanoseconds(20'000));
    if (gpu::load(left, gpu::Order::relaxed, gpu::Scope::device) == 0) return false;
    gpu::update(left, gpu::Update::add, ~std::uint64_t{0}, gpu::Order::relaxed, gpu::Scope::device);
    return true;
  }
  [[nodiscard]] PEERLANE_DEVICE nvme::Status read(const cache::Transfer& line) const {
    if (fails(memory->bad_reads)) return nvme::Status::unrecovered_read_error;
    std::memcpy(data + line.frame, memory->bytes + line.address, line.bytes);
    return nvme::Status::success;
  }
  [[nodiscard]] PEERLANE_DEVICE nvme::Status write(const cache::Transfer& line) const {
    if (fails(memory->bad_writes)) return nvme::Status::write_fault;
    std::memcpy(memory->bytes + line.address, data + line.frame, line.bytes);
    return nvme::Status::success;
  }
  [[nodiscard]] PEERLANE_DEVICE nvme::Status flush() const {
    if (fails(memory->bad_flushes)) return nvme::Status::internal_error;
    gpu::update(memory->flushes, gpu::Update::add, 1, gpu::Order::relaxed, gpu::Scope::device);
    return nvme::Status::success;
  }

  Script::Memory* memory;
  std::byte* data;
};

template <class Cache>
PEERLANE_DEVICE void follow(const Script& script, const Cache& cache) {
  using Call = Script::Call;
  const std::uint32_t thread = gpu::thread_index();
  const cache::Array<std::uint64_t, Cache> words(cache, script.words);
  Script::Outcome& outcome = script.outcomes[thread];
  const Nanoseconds began = gpu::now();
  std::array<cache::Pin, 8> held;
  for (std::uint32_t i = 0; i < script.rounds * held.size(); ++i) {
    const Script::Step& step = script.steps[i % held.size()];
    const std::uint64_t index = step.index + thread * step.stride;
    cache::Status status;
    if (step.call == Call::get) {
      const auto fetched = words.get(index);
      outcome.sum += fetched.value;
      status = fetched.status;
    } else if (step.call == Call::set) {
      status = words.set(index, thread + step.value);
    } else if (step.call == Call::increment) {
      cache::Handle<std::uint64_t, Cache> handle(words);
      if (std::uint64_t* word = handle.at((index + i) % words.size()))
        gpu::update(*word, gpu::Update::add, 1, gpu::Order::relaxed, gpu::Scope::device);
      status = handle.status();
    } else if (step.call == Call::hold || step.call == Call::hold_dirty) {
      cache::Pin& pin = held[i % held.size()];
      pin = words.pin(index, step.call == Call::hold ? cache::Access::read : cache::Access::write);
      status = pin.status();
    } else if (step.call == Call::prefetch) {
      words.prefetch(index);
    } else if (step.call == Call::flush) {
      status = cache.flush();
    } else if (step.call == Call::sleep) {
      gpu::sleep_until(gpu::now() + Nanoseconds(step.value));
    }
    if (outcome.status.ok()) outcome.status = status;
  }
  outcome.took = gpu::now() - began;
}

__global__ void run_script(const Script script) {
  if (script.memory == nullptr) return follow(script, cache::open(script.storage));
#ifndef __CUDACC__  // A second cache would double nvcc's time, and these tests need no GPU.
  follow(script, cache::Cache<MemoryStore, cache::Fifo>(
                     script.storage.cache, {script.memory, script.storage.cache.data}));
#endif
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::test

PEERLANE_EXPORT_KERNEL(peerlane::test::Gather, peerlane::test::sum_rows)
PEERLANE_EXPORT_KERNEL(peerlane::test::Script, peerlane::test::run_script)
