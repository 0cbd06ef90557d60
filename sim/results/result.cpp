#include "sim/results/result.hpp"

#include <algorithm>
#include <cmath>

#include "sim/results/tally.hpp"

namespace peerlane::sim {
namespace {

double microseconds(std::uint64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1000;
}

Latency latency_of(const Tally& tally, bool write) {
  const unsigned side = write ? 1 : 0;
  const auto count = static_cast<double>(tally.totals.sum[Tally::reads + side]);
  if (count == 0) return {};
  Latency latency{.mean = microseconds(tally.totals.sum[Tally::read_time + side]) / count,
                  .min = microseconds(~tally.totals.peak[Tally::read_min + side]),
                  .max = microseconds(tally.totals.peak[Tally::read_max + side])};
  for (std::uint32_t bucket = 0; bucket < histogram::kBuckets; ++bucket) {
    const std::uint64_t held = tally.latencies[side * histogram::kBuckets + bucket];
    const double middle =
        microseconds(histogram::floor_of(bucket) + histogram::floor_of(bucket + 1) - 1) / 2;
    if (held != 0)
      latency.histogram.emplace_back(std::clamp(middle, latency.min, latency.max), held);
  }
  const auto percentile = [&](double share) {
    double rank = std::ceil(share * count - 1e-9);
    for (const auto& [middle, held] : latency.histogram) {
      if ((rank -= static_cast<double>(held)) <= 0) return middle;
    }
    return latency.max;
  };
  latency.p50 = percentile(0.5);
  latency.p90 = percentile(0.9);
  latency.p99 = percentile(0.99);
  latency.p999 = percentile(0.999);
  return latency;
}

}  // namespace

Outcome Outcome::of(const Tally& tally) {
  const auto& sum = tally.totals.sum;
  const auto& peak = tally.totals.peak;
  Outcome outcome{.reads = sum[Tally::reads],
                  .writes = sum[Tally::writes],
                  .flushes = sum[Tally::flushes],
                  .deallocates = sum[Tally::deallocates],
                  .failed = sum[Tally::failed],
                  .read_bytes = sum[Tally::read_bytes],
                  .write_bytes = sum[Tally::write_bytes],
                  .read = latency_of(tally, false),
                  .write = latency_of(tally, true)};
  const std::uint64_t start = std::max(~peak[Tally::first_start], peak[Tally::warmup_end]);
  if (peak[Tally::last_end] > start)
    outcome.seconds = static_cast<double>(peak[Tally::last_end] - start) / 1e9;
  const auto transfers = static_cast<double>(outcome.reads + outcome.writes);
  if (transfers == 0) return outcome;
  const std::uint64_t begun =
      sum[Tally::read_time] + sum[Tally::write_time] - sum[Tally::backlog_time];
  outcome.stages = {{"backlog", microseconds(sum[Tally::backlog_time]) / transfers},
                    {"submit", microseconds(sum[Tally::submit_time]) / transfers},
                    {"in_flight", microseconds(begun - sum[Tally::submit_time]) / transfers}};
  if (outcome.seconds > 0) outcome.mean_in_flight = microseconds(begun) / 1e6 / outcome.seconds;
  return outcome;
}

bool Result::passed() const {
  return error.empty() && total.failed == 0 && checks.mismatches == 0 &&
         checks.violations.empty() &&
         std::all_of(expectations.begin(), expectations.end(),
                     [](const Expectation& one) { return one.met; });
}

}  // namespace peerlane::sim
