#include "drivers/errors.hpp"
#include "models/core/units.hpp"
#include "sim/backends/engines.hpp"
#include "sim/cli/cache_options.hpp"
#include "sim/cli/load_options.hpp"
#include "sim/cli/trace_options.hpp"
#include "sim/workload/replay.hpp"

namespace peerlane::cli {

void add_replay_command(Command& program) {
  Command command = program.subcommand(
      "replay", "Replay a trace through the I/O stack, and check every byte read",
      "peerlane replay traces/samples/database.csv\n"
      "peerlane replay disk.blktrace.0 --system bam --depth 1024 --json result.json\n"
      "peerlane replay day.csv.zst --speed 100 --expect 'p99<200us'");
  auto& trace = command.state<TraceOptions>();
  auto& replay = command.state<sim::ReplayOptions>();
  auto& load = command.state<LoadOptions>();
  command.arguments("TRACE", "The files of one trace; - is standard input", trace.paths);
  command.heading("Load");
  command.option("--speed", "FACTOR", "How much faster than recorded (1); max ignores the times",
                 [&](const std::string& text) { replay.speed = parse_speed(text); });
  command.option(
      "--depth", "N",
      "The most requests in flight (256 a drive); without --speed, as fast as that allows",
      [&](const std::string& text) { replay.depth = count_between(text, 1, sim::kMostThreads); });
  command.option(
      "--threads", "N", "GPU threads, each with one request at a time; on a CPU path, cores",
      [&](const std::string& text) { replay.threads = count_between(text, 1, sim::kMostThreads); });
  command.flag("--thread-order",
               "Each thread of the trace makes its own requests, with its think times",
               replay.thread_order);
  add_cache_options(command, replay.cache, "Go through a cache of this size");
  add_trace_options(command, trace.read);
  add_load_options(command, load);
  add_request_options(command, load);

  command.action([&] {
    trace.read.seed = load.run.seed;
    const std::string first = trace.paths.front() == "-" ? "standard input" : trace.paths.front();
    const std::string name =
        trace.paths.size() == 1
            ? first
            : first + " and " + std::to_string(trace.paths.size() - 1) + " more";
    const sim::Workload workload = sim::replay_workload(
        std::make_shared<traces::Trace>(trace.paths, trace.read), name, replay);
    return run_load(
        load, [&](const sim::RunOptions& options) { return sim::run_workload(options, workload); });
  });
}

}  // namespace peerlane::cli
