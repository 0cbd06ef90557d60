#include <algorithm>

#include "sim/backends/engines.hpp"
#include "sim/backends/memory_budget.hpp"
#include "sim/cli/load_options.hpp"
#include "sim/workload/bench.hpp"

namespace peerlane::cli {
namespace {

/// The least that a job's buffers hold at once in the simulator.
double buffered_bytes(const sim::BenchOptions& job, const sim::RunOptions& run) {
  const bool through_kernel = run.path == "gds" || run.path == "bounce";
  std::uint64_t depth = job.depth != 0 ? job.depth : job.threads;
  if (depth == 0)
    depth =
        run.path == "gpu"
            ? sim::default_depth({.drives = static_cast<std::uint32_t>(run.machine.ssds.size())})
            : 1;
  if (job.threads != 0) depth = std::min<std::uint64_t>(depth, job.threads);
  if (job.ios != 0) depth = std::min(depth, job.ios);
  if (job.rate != 0) depth = 1;
  const std::uint64_t each = through_kernel ? std::min(job.bs, run.machine.cufile.split) : job.bs;
  return static_cast<double>(depth) * static_cast<double>(each);
}

}  // namespace

void add_bench_command(Command& program) {
  Command command = program.subcommand(
      "bench", "Run a synthetic load, or several at once from a job file",
      "peerlane bench --system bam --rw randread --bs 512 --depth 8192 --ios 1M\n"
      "peerlane bench --rw randrw --rwmixread 70 --rate 500k --time 100ms\n"
      "peerlane bench mixed.jobs --expect 'jobs.0.latency_us.read.p99<40us'");
  auto& bench = command.state<sim::BenchOptions>();
  auto& job_file = command.state<std::string>();
  auto& load = command.state<LoadOptions>();
  command.argument("JOBS", "A job file, whose jobs start from the options given here", job_file,
                   false);
  command.heading("Load");
  models::Parameters parameters;
  declare(parameters, bench);
  command.options(parameters);
  add_load_options(command, load);
  add_request_options(command, load);

  command.action([&] {
    const std::vector jobs =
        job_file.empty() ? std::vector{bench} : sim::read_job_file(job_file, bench);
    return run_load(load, [&](const sim::RunOptions& options) {
      double bytes = 0;
      for (const sim::BenchOptions& job : jobs) bytes += buffered_bytes(job, options);
      if (options.backend == "sim")
        sim::require_memory(bytes, "the requests in flight", "lower the depth or the request size");
      return sim::run_workload(options, sim::bench_workload(jobs, options.seed));
    });
  });
}

}  // namespace peerlane::cli
