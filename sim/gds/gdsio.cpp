#include "sim/gds/gdsio.hpp"

#include <fmt/core.h>

#include "drivers/errors.hpp"
#include "models/core/units.hpp"
#include "sim/backends/engines.hpp"
#include "sim/gds/calls.hpp"

namespace peerlane::gds {
namespace {

bool submits_batches(const GdsioJob& job) {
  return job.mode == GdsioMode::batch || job.mode == GdsioMode::batch_stream;
}

class GdsioLoad {
 public:
  GdsioLoad(Cluster& cluster, const std::vector<GdsioJob>& jobs, Time limit)
      : cluster_(cluster), jobs_(jobs), limit_(limit) {}

  Task run() {
    std::vector<Task> threads;
    for (std::size_t node = 0; node < cluster_.nodes(); ++node) {
      for (const GdsioJob& job : jobs_) {
        const bool cufile = std::string_view(path_of(job)) == "gds";
        const Caller caller{
            cluster_,
            cluster_.node(node),
            static_cast<std::uint32_t>(job.gpu),
            {.method = cufile ? Method::cufile : Method::bounce,
             .buffered = job.mode == GdsioMode::cached_gpu,
             .registered = job.registered,
             .host_buffer = job.mode == GdsioMode::cpu_only || (cufile && job.host_memory)}};
        // In the batch modes one thread keeps a request in flight for each file.
        std::vector<Stream> streams;
        for (std::uint64_t i = 0; i < job.threads; ++i) {
          streams.push_back(
              {cluster_.files().create(job.start_offset + job.size + 4096, caller.gpu),
               cluster_.context().random(fmt::format("gdsio{}.{}", job.seed, files++))});
          if (!submits_batches(job) || i + 1 == job.threads)
            threads.push_back(work(caller, job, std::exchange(streams, {})));
        }
      }
    }
    co_await all_of(threads);
  }

  sim::Tally tally;
  std::uint32_t files = 0;
  bool cut_short = false;

 private:
  struct Stream {
    File file;
    Random random;
    std::uint64_t done = 0, position = 0;
  };

  static Call next_call(const GdsioJob& job, Stream& stream) {
    const std::uint64_t sizes =
        job.request_step == 0 ? 1 : (job.most_request - job.least_request) / job.request_step + 1;
    const std::uint64_t length = job.least_request + stream.random.below(sizes) * job.request_step;
    if (stream.position + length > job.size) stream.position = 0;
    std::uint64_t offset = std::exchange(stream.position, stream.position + length);
    if (job.random) {
      offset = stream.random.below((job.size - length) / job.alignment + 1) * job.alignment +
               (job.unaligned ? 1 + stream.random.below(4095) : 0);
    }
    stream.done += length;
    const bool writes =
        job.read_percent != 0 ? stream.random.below(100) >= job.read_percent : job.writes;
    return {writes ? sim::Operation::write : sim::Operation::read, stream.file,
            job.start_offset + offset, length, submits_batches(job)};
  }

  Task work(Caller caller, const GdsioJob& job, std::vector<Stream> streams) {
    const Time run_time = std::chrono::seconds(job.seconds);
    while (job.seconds != 0 ? cluster_.elapsed() < run_time
                            : streams.front().done + job.least_request <= job.size) {
      if (cluster_.elapsed() >= limit_) {
        cut_short = true;
        break;
      }
      std::vector<Task> calls;
      for (Stream& stream : streams) {
        if (submits_batches(job)) co_await submit_to_batch(caller);
        calls.push_back(perform_counted(caller, next_call(job, stream), tally));
      }
      co_await all_of(calls);
    }
  }

  Cluster& cluster_;
  const std::vector<GdsioJob>& jobs_;
  Time limit_;
};

std::string describe_gdsio(const std::vector<GdsioJob>& jobs) {
  const GdsioJob& job = jobs.front();
  return fmt::format("gdsio: {}{} of {} by {} {}, transfer type {}{}", job.random ? "random " : "",
                     job.writes ? "writes" : "reads", models::format_size(job.most_request),
                     job.threads, submits_batches(job) ? "in a batch" : "threads",
                     static_cast<int>(job.mode),
                     jobs.size() == 1 ? "" : fmt::format(", and {} more jobs", jobs.size() - 1));
}

}  // namespace

const char* path_of(const GdsioJob& job) {
  return job.mode == GdsioMode::direct || job.mode >= GdsioMode::stream ? "gds" : "bounce";
}

sim::Result run_gdsio(const sim::RunOptions& options, std::vector<GdsioJob> jobs,
                      const GdsioOptions& settings) {
  const bool replaced = options.path != path_of(jobs.front());
  ClusterNeeds needs{settings.placement, {}};
  std::uint64_t written = 0;
  for (GdsioJob& job : jobs) {
    if (replaced) job.mode = options.path == "gds" ? GdsioMode::direct : GdsioMode::cpu_gpu;
    if (job.mode == GdsioMode::batch && job.threads > 256) {
      throw InputError(fmt::format(
          "a batch of {} (-w) is over cuFile's limit, which is 128 and can be raised to 256",
          job.threads));
    }
    needs.gpus.push_back(job.gpu);
    // A place's older writes are forgotten, so the files' sizes bound what the scoreboard keeps.
    if (job.writes || job.read_percent != 0)
      written +=
          job.threads * std::min(job.size / std::min<std::uint64_t>(job.least_request, 4096), kGiB);
  }
  return sim::measure(options, describe_gdsio(jobs), [&](sim::Result& result) {
    Cluster cluster(options, needs);
    cluster.expect_writes({.units = written == 0 ? 0 : 16 * written * cluster.nodes() + 1'000'000});
    const auto load = std::make_unique<GdsioLoad>(cluster, jobs, settings.time);
    const Wait wait = cluster.run(
        [&] { return load->run(); },
        [&] { return models::to_seconds(cluster.elapsed()) / models::to_seconds(settings.time); },
        result);
    report_tally(load->tally, load->files, result);
    result.set("wait", std::string(kWaitNames.at(static_cast<std::size_t>(wait))));
    if (load->cut_short)
      result.notes.push_back(
          fmt::format("The first {} were simulated; --time sets how long.",
                      models::format_seconds(models::to_seconds(settings.time))));
    if (jobs.front().mode == GdsioMode::cpu_async_gpu)
      result.notes.emplace_back(
          "Transfer type 3 is simulated as type 2: a thread waits for each copy.");
    cluster.report_checks(result);
  });
}

}  // namespace peerlane::gds
