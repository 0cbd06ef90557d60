#include "sim/backends/engines.hpp"
#include "sim/cli/load_options.hpp"
#include "sim/workload/bench.hpp"

namespace peerlane::cli {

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
  for (const models::Parameter& parameter : parameters.all())
    command.option("--" + parameter.key, "VALUE", parameter.help, parameter.set);
  add_load_options(command, load);
  add_request_options(command, load);

  command.action([&] {
    const sim::Workload workload = sim::bench_workload(
        job_file.empty() ? std::vector{bench} : sim::read_job_file(job_file, bench), load.run.seed);
    return run_load(
        load, [&](const sim::RunOptions& options) { return sim::run_workload(options, workload); });
  });
}

}  // namespace peerlane::cli
