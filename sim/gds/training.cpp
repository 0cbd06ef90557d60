#include "sim/gds/training.hpp"

#include <fmt/core.h>

#include <numeric>

#include "models/core/units.hpp"
#include "sim/backends/engines.hpp"
#include "sim/gds/calls.hpp"

namespace peerlane::gds {
namespace {

using models::format_seconds;
using models::format_size;
using models::to_seconds;

constexpr std::uint64_t kCheckpointRequest = 4 * kMiB;

class Training {
 public:
  Training(Cluster& cluster, const sim::RunOptions& options, const TrainingOptions& job)
      : cluster_(cluster),
        job_(job),
        plan_(job, cluster.nodes() * options.machine.gpus.size()),
        all_arrived_(cluster.events()) {
    Style style = Style::of(options);
    style.registered = job.registered;
    for (std::size_t node = 0; node < cluster.nodes(); ++node) {
      for (std::uint32_t gpu = 0; gpu < options.machine.gpus.size(); ++gpu) {
        ranks_.push_back({{cluster, cluster.node(node), gpu, style},
                          cluster.context().random(fmt::format("loader{}", ranks_.size())),
                          models::Signal(cluster.events()),
                          models::Signal(cluster.events())});
      }
    }
    const std::uint64_t written =
        job.checkpoint.every == 0 ? 0 : plan_.steps / job.checkpoint.every * ranks_.size();
    const CheckpointOptions& checkpoint = job.checkpoint;
    cluster.expect_writes(
        written * checkpoint.size,
        written * divide_up(checkpoint.size, std::min(checkpoint.file_size, kCheckpointRequest)));
  }

  Task run() {
    std::vector<Task> gpus;
    for (Rank& rank : ranks_) gpus.push_back(train(rank));
    co_await all_of(gpus);
  }

  [[nodiscard]] double progress() const {
    return static_cast<double>(marks_.size()) / static_cast<double>(plan_.steps);
  }

  void report(Wait limit, sim::Result& result) const;

 private:
  struct Rank {
    Caller caller;
    Random random;
    models::Signal sample_ready, room;
    std::map<std::uint64_t, File> files;  ///< Those that it has touched.
    std::vector<File> checkpoint;
    std::uint64_t next_file = 0, stride = 1, first = 0;
    std::uint64_t started = 0, ready = 0, consumed = 0;  ///< Samples of this epoch.
    bool stopping = false;
  };

  /// The state at a step's end.
  struct Mark {
    Time time, computing, checkpointing;
  };

  Task train(Rank& rank) {
    const std::uint64_t samples = plan_.files * plan_.samples_per_file;
    for (std::uint64_t step = 0; step < plan_.steps;) {
      const std::uint64_t end = std::min(step + plan_.steps_per_epoch, plan_.steps);
      begin_epoch(rank);
      std::vector<Task> workers;
      for (std::uint32_t i = 0; i < job_.workers && samples > 0; ++i) workers.push_back(load(rank));
      while (step < end) {
        const std::uint64_t batch = std::min<std::uint64_t>(job_.batch, samples - rank.consumed);
        while (rank.ready < rank.consumed + batch) co_await rank.sample_ready.wait();
        rank.consumed += batch;
        rank.room.wake_all();
        const Time work =
            job_.compute +
            (job_.compression == 1 ? Time{} : job_.decompression.time_for(batch * plan_.sample));
        co_await cluster_.pause(work);
        co_await meet();
        const Time stepped = cluster_.elapsed();
        ++step;
        if (job_.checkpoint.every != 0 && step % job_.checkpoint.every == 0) {
          co_await move_checkpoint(rank);
          co_await meet();
        }
        if (&rank != &ranks_.front()) continue;
        const Mark last = marks_.empty() ? Mark{} : marks_.back();
        marks_.push_back({cluster_.elapsed(), last.computing + work,
                          last.checkpointing + cluster_.elapsed() - stepped});
      }
      rank.stopping = true;
      rank.room.wake_all();
      co_await all_of(workers);
    }
  }

  /// The GPUs exchange gradients, which takes no time but waits for the slowest.
  Task meet() {
    if (++arrived_ % ranks_.size() != 0) {
      co_await all_arrived_.wait();
    } else {
      all_arrived_.wake_all();
    }
  }

  /// A stride that shares no factor with the count shuffles the files, and takes no memory.
  void begin_epoch(Rank& rank) const {
    rank.next_file = rank.started = rank.ready = rank.consumed = 0;
    rank.stopping = false;
    if (plan_.files == 0) return;
    rank.first = rank.random.below(plan_.files);
    rank.stride = 1 + rank.random.below(plan_.files);
    while (std::gcd(rank.stride, plan_.files) != 1) ++rank.stride;
  }

  /// A worker takes whole files, and reads their samples in order while there is room ahead.
  Task load(Rank& rank) {
    const Caller& caller = rank.caller;
    while (rank.next_file < plan_.files && !rank.stopping) {
      const std::uint64_t index = (rank.first + rank.next_file++ * rank.stride) % plan_.files;
      if (!rank.files.contains(index))
        rank.files[index] =
            cluster_.files().create(plan_.samples_per_file * plan_.stored, caller.gpu);
      const File file = rank.files[index];
      co_await open_file(caller, file);
      for (std::uint64_t offset = 0; offset < file.size; offset += plan_.stored) {
        while (rank.started >= rank.consumed + std::uint64_t{job_.prefetch} * job_.batch &&
               !rank.stopping)
          co_await rank.room.wait();
        if (rank.stopping) break;
        ++rank.started;
        co_await perform_counted(caller, {sim::Operation::read, file, offset, plan_.stored},
                                 tally_);
        ++rank.ready;
        rank.sample_ready.wake_all();
      }
    }
  }

  /// Each checkpoint replaces the last. The workers share its pieces, and each file is synced.
  Task move_checkpoint(Rank& rank) {
    const CheckpointOptions& shape = job_.checkpoint;
    for (std::uint64_t at = rank.checkpoint.empty() ? 0 : shape.size; at < shape.size;
         at += shape.file_size) {
      rank.checkpoint.push_back(
          cluster_.files().create(std::min(shape.file_size, shape.size - at), rank.caller.gpu));
    }
    Cursor cursor{.pieces_left = std::vector<std::uint64_t>(rank.checkpoint.size())};
    std::vector<Task> workers;
    for (std::uint32_t i = 0; i < job_.workers; ++i) workers.push_back(move_pieces(rank, cursor));
    co_await all_of(workers);
  }

  struct Cursor {
    std::size_t file = 0;
    std::uint64_t offset = 0;
    std::vector<std::uint64_t> pieces_left;  ///< By file.
    std::deque<models::Slots> opened;
  };

  Task move_pieces(Rank& rank, Cursor& cursor) {
    while (cursor.file < rank.checkpoint.size()) {
      const std::size_t index = cursor.file;
      const File file = rank.checkpoint[index];
      const std::uint64_t offset = cursor.offset;
      const std::uint64_t length = std::min(kCheckpointRequest, file.size - offset);
      cursor.offset = (offset + length) % file.size;
      cursor.file += cursor.offset == 0 ? 1 : 0;
      if (offset == 0) {
        cursor.pieces_left[index] = divide_up(file.size, kCheckpointRequest);
        cursor.opened.emplace_back(cluster_.events(), 0);
        co_await open_file(rank.caller, file);
      } else {
        co_await cursor.opened[index].take();
      }
      cursor.opened[index].give_back();
      co_await perform_counted(
          rank.caller,
          {job_.restore ? sim::Operation::read : sim::Operation::write, file, offset, length},
          tally_);
      if (--cursor.pieces_left[index] == 0 && !job_.restore)
        co_await perform_counted(rank.caller, {sim::Operation::flush, file}, tally_);
    }
  }

  /// The state after `steps`. Beyond what was simulated, steps go as those of its second half did.
  [[nodiscard]] std::array<double, 3> after(std::uint64_t steps) const;

  Cluster& cluster_;
  const TrainingOptions& job_;
  Schedule plan_;
  std::deque<Rank> ranks_;
  models::Signal all_arrived_;
  std::uint64_t arrived_ = 0;
  std::vector<Mark> marks_;
  sim::Tally tally_;
};

std::array<double, 3> Training::after(std::uint64_t steps) const {
  const auto at = [&](std::uint64_t step) {
    const Mark mark = step == 0 ? Mark{} : marks_[step - 1];
    return std::array{to_seconds(mark.time - mark.checkpointing), to_seconds(mark.computing),
                      to_seconds(mark.checkpointing)};
  };
  std::array<double, 3> state = at(std::min(steps, plan_.steps));
  if (steps > plan_.steps) {
    const std::array<double, 3> half = at(plan_.steps / 2);
    const std::uint64_t measured = plan_.steps - plan_.steps / 2;
    const double more = static_cast<double>(steps - plan_.steps) / static_cast<double>(measured);
    for (std::size_t i = 0; i < 2; ++i) state[i] += (state[i] - half[i]) * more;
    const std::uint32_t every = job_.checkpoint.every;
    const std::uint64_t seen = every == 0 ? 0 : plan_.steps / every,
                        all = every == 0 ? 0 : steps / every;
    if (seen != 0) state[2] *= static_cast<double>(all) / static_cast<double>(seen);
  }
  state[0] += state[2];
  return state;
}

void Training::report(Wait limit, sim::Result& result) const {
  report_tally(tally_, ranks_.size() * job_.workers, result);
  result.total.seconds = to_seconds(cluster_.elapsed());
  const std::uint64_t steps = plan_.steps_per_epoch * job_.epochs;
  const auto [total, computing, checkpointing] = after(steps);
  std::vector<double> epochs;
  for (std::uint64_t end = plan_.steps_per_epoch; end <= steps; end += plan_.steps_per_epoch) {
    epochs.push_back(after(end)[0] - after(end - plan_.steps_per_epoch)[0]);
  }
  const double idle = std::max(total - computing, 0.0);
  const bool compute_bound = idle < kLittleWaiting * total;
  const std::string wait(
      kWaitNames.at(static_cast<std::size_t>(compute_bound ? Wait::compute : limit)));
  if (compute_bound)
    result.bottleneck = {
        "compute", computing / total,
        fmt::format("The GPUs compute for {:.0f}% of the time.", 100 * computing / total)};

  const std::uint64_t checkpoints = job_.checkpoint.every == 0 ? 0 : steps / job_.checkpoint.every;
  result.set("wait", wait);
  result.set("app.name", job_.only_checkpoints ? "checkpoint" : "train");
  result.set("app.wait", wait);
  result.set("app.gpus", std::uint64_t{ranks_.size()});
  result.set("app.steps", steps);
  result.set("app.simulated_steps", plan_.steps);
  result.set("app.total_seconds", total);
  result.set("app.epoch_seconds", total / job_.epochs);
  result.set("app.epochs_seconds", epochs);
  result.set("app.gpu_idle_seconds", idle);
  result.set("app.gpu_idle_fraction", idle / total);
  result.set("app.checkpoints", checkpoints);
  result.set("app.checkpoint_seconds",
             checkpoints == 0 ? 0 : checkpointing / static_cast<double>(checkpoints));
  if (!job_.only_checkpoints) {
    result.show("Epoch",
                fmt::format("{} for {} steps{}", format_seconds(total / job_.epochs),
                            models::format_count(plan_.steps_per_epoch),
                            epochs.size() < 2 ? ""
                                              : fmt::format("; the first {}, the last {}",
                                                            format_seconds(epochs.front()),
                                                            format_seconds(epochs.back()))));
  }
  if (checkpoints != 0)
    result.show(job_.restore ? "Restore" : "Checkpoint",
                format_seconds(checkpointing / static_cast<double>(checkpoints)) + " each");
  result.show("GPU idle", fmt::format("{} of {}, {:.0f}%", format_seconds(idle),
                                      format_seconds(total), 100 * idle / total));
  result.show("Wait", wait);
  if (plan_.steps < steps) {
    result.notes.push_back(fmt::format(
        "{} of {} steps were simulated, and the times of the rest extrapolated{}; --steps sets how "
        "many.",
        models::format_count(plan_.steps), models::format_count(steps),
        checkpoints != 0 && checkpointing == 0 ? ", WITHOUT checkpoints, as none came that early"
        : cluster_.machine().kernel.buffered   ? ", with no later gain from the page cache"
                                               : ""));
  }
  if (job_.files % ranks_.size() != 0)
    result.notes.push_back(fmt::format("{} files were left out, so that every GPU has as many.",
                                       job_.files % ranks_.size()));
}

std::string describe_training(const TrainingOptions& job, std::uint64_t gpus) {
  const std::string where =
      fmt::format("{} GPU{} with {} workers", gpus, gpus == 1 ? "" : "s", job.workers) +
      (gpus == 1 ? "" : " each");
  if (job.only_checkpoints) {
    return fmt::format("{} {} of {} a GPU, on {}", job.steps,
                       job.restore ? "restores" : "checkpoints", format_size(job.checkpoint.size),
                       where);
  }
  const Schedule plan(job, gpus);
  return fmt::format(
      "training on {} files of {}, in batches of {} samples of {} and {} of compute, on {}",
      models::format_count(plan.files * gpus), format_size(job.file_size), job.batch,
      format_size(plan.sample), format_seconds(to_seconds(job.compute)), where);
}

}  // namespace

sim::Result run_training(const sim::RunOptions& options, const TrainingOptions& training) {
  ClusterNeeds needs{training.placement, std::vector<std::uint32_t>(options.machine.gpus.size())};
  std::iota(needs.gpus.begin(), needs.gpus.end(), 0);
  const std::string description =
      describe_training(training, needs.gpus.size() * options.machine.network.nodes);
  return sim::measure(options, description, [&](sim::Result& result) {
    Cluster cluster(options, needs);
    const auto job = std::make_unique<Training>(cluster, options, training);
    const Wait limit =
        cluster.run([&] { return job->run(); }, [&] { return job->progress(); }, result);
    job->report(limit, result);
    cluster.report_checks(result);
  });
}

}  // namespace peerlane::gds
