// How many 4 KiB reads a second of CPU time simulates, with each block and with none.

#include <benchmark/benchmark.h>

#include "tests/support/machine.hpp"

namespace peerlane::test {
namespace {

void random_reads(benchmark::State& state, bool rtl, const char* only) {
  constexpr std::uint64_t kReads = 50'000;
  sim::RunOptions options = machine();
  options.rtl = {.enabled = rtl, .only = only};
  while (state.KeepRunningBatch(kReads)) {
    if (!bench(options, {.ios = kReads, .depth = 64}).passed()) state.SkipWithError("it failed");
  }
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK_CAPTURE(random_reads, models, false, "");
BENCHMARK_CAPTURE(random_reads, rtl, true, "");
BENCHMARK_CAPTURE(random_reads, rtl_queue_engine, true, "queue_engine");
BENCHMARK_CAPTURE(random_reads, rtl_switch_port, true, "switch_port");

}  // namespace
}  // namespace peerlane::test
