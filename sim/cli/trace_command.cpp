#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "drivers/errors.hpp"
#include "models/core/units.hpp"
#include "models/core/words.hpp"
#include "sim/backends/run_options.hpp"
#include "sim/cli/terminal.hpp"
#include "sim/cli/trace_options.hpp"
#include "sim/results/json.hpp"
#include "sim/results/output_file.hpp"
#include "sim/results/summary.hpp"
#include "traces/profile.hpp"
#include "traces/text.hpp"
#include "traces/writers.hpp"

namespace peerlane::cli {
namespace {

struct ConvertOptions {
  std::string output = "-";
  bool to_fio = false;
  traces::FioTarget target;
};

std::string share_of_transfers(std::uint64_t part, const traces::Profile& profile) {
  return fmt::format("{:.3g}%",
                     100 * static_cast<double>(part) / static_cast<double>(profile.transfers));
}

std::string describe_transfers(const traces::Summary& summary, const traces::Profile& profile) {
  std::string lengths;
  for (std::size_t power = 0; power < profile.by_length.size(); ++power) {
    if (profile.by_length[power] == 0) continue;
    const std::uint64_t most = std::min(std::uint64_t{1} << power, summary.longest_transfer);
    lengths += sim::labelled(lengths.empty() ? "Lengths" : "",
                             fmt::format("up to {}: {}", models::format_size(most),
                                         share_of_transfers(profile.by_length[power], profile)));
  }
  return lengths +
         sim::labelled("Pattern", fmt::format("{} sequential; {} aligned to 512 B, {} to 4 KiB",
                                              share_of_transfers(profile.sequential, profile),
                                              share_of_transfers(profile.aligned_512, profile),
                                              share_of_transfers(profile.aligned_4096, profile)));
}

std::string describe_pace(const traces::Summary& summary, const traces::Profile& profile) {
  const double seconds = std::chrono::duration<double>(summary.duration).count();
  if (seconds == 0) return sim::labelled("Duration", "none: all requests have the same time");
  const double bytes =
      static_cast<double>(summary.read_bytes) + static_cast<double>(summary.write_bytes);
  return sim::labelled("Duration", models::format_seconds(seconds)) +
         sim::labelled(
             "Rate", fmt::format("{} IOPS and {} on average; {} in the busiest millisecond",
                                 models::format_number(
                                     static_cast<double>(summary.reads + summary.writes) / seconds),
                                 models::format_bandwidth(bytes / seconds),
                                 traces::counted(profile.busiest_millisecond, "request")));
}

/// Long names are paths, which differ at their ends.
std::string shortened_volume(const std::string& name) {
  constexpr std::size_t kShown = 60;
  return traces::excerpt(name.size() <= kShown ? name : "..." + name.substr(name.size() - kShown));
}

std::string describe_trace(const traces::Summary& summary, const traces::Profile& profile) {
  const auto tally = [](std::uint64_t requests, std::uint64_t bytes) {
    return fmt::format("{} ({})", models::format_count(requests), models::format_size(bytes));
  };
  std::string text = sim::labelled("Format", summary.format) +
                     sim::labelled("Reads", tally(summary.reads, summary.read_bytes)) +
                     sim::labelled("Writes", tally(summary.writes, summary.write_bytes));
  if (summary.flushes > 0) text += sim::labelled("Flushes", models::format_count(summary.flushes));
  if (summary.deallocates > 0) {
    text += sim::labelled("Deallocates", tally(summary.deallocates, summary.deallocate_bytes));
  }
  text += describe_pace(summary, profile);
  if (profile.transfers > 0) text += describe_transfers(summary, profile);
  if (summary.threads > 0)
    text += sim::labelled("Threads", fmt::format("ids up to {}", summary.threads - 1));
  if (summary.depth > 0) text += sim::labelled("Depth", models::format_count(summary.depth));
  text +=
      sim::labelled("Footprint", fmt::format("{} in {}", models::format_size(profile.footprint),
                                             traces::counted(summary.volumes.size(), "volume")));
  const std::size_t shown = summary.volumes.size() > 6 ? 5 : summary.volumes.size();
  for (std::size_t i = 0; i < shown; ++i) {
    const traces::Volume& volume = summary.volumes[i];
    text += sim::labelled("", fmt::format("{}, up to {}", shortened_volume(volume.name),
                                          models::format_size(volume.end)));
  }
  if (shown < summary.volumes.size()) {
    text += sim::labelled(
        "", fmt::format("and {} more, which --json lists", summary.volumes.size() - shown));
  }
  for (const std::string& note : summary.notes) text += sim::labelled("Note", note);
  return text;
}

sim::Fields trace_fields(const traces::Summary& summary, const traces::Profile& profile) {
  sim::Fields fields;
  fields.emplace_back("format", summary.format);
  using Count = std::pair<const char*, std::uint64_t>;
  for (const auto& [path, count] : std::initializer_list<Count>{
           {"requests.reads", summary.reads},
           {"requests.writes", summary.writes},
           {"requests.read_bytes", summary.read_bytes},
           {"requests.write_bytes", summary.write_bytes},
           {"requests.failed", 0},
           {"requests.flushes", summary.flushes},
           {"requests.deallocates", summary.deallocates},
           {"footprint_bytes", profile.footprint},
           {"threads", summary.threads},
           {"depth", summary.depth},
           {"transfers.count", profile.transfers},
           {"transfers.longest_bytes", summary.longest_transfer},
           {"transfers.sequential", profile.sequential},
           {"transfers.aligned_512", profile.aligned_512},
           {"transfers.aligned_4096", profile.aligned_4096},
           {"transfers.busiest_millisecond", profile.busiest_millisecond}}) {
    fields.emplace_back(path, count);
  }
  fields.emplace_back("transfers.by_log2_length",
                      std::vector(profile.by_length.begin(), profile.by_length.end()));
  fields.emplace_back("seconds", std::chrono::duration<double>(summary.duration).count());
  for (std::size_t i = 0; i < summary.volumes.size(); ++i) {
    fields.emplace_back(fmt::format("volumes.{}.name", i), summary.volumes[i].name);
    fields.emplace_back(fmt::format("volumes.{}.end", i), summary.volumes[i].end);
  }
  fields.emplace_back("notes", summary.notes);
  return fields;
}

int print_trace_info(const TraceOptions& options, const std::string& json) {
  const traces::Trace trace(options.paths, options.read);
  const traces::Profile profile(trace);
  if (json != "-") fmt::print("{}", describe_trace(trace.summary(), profile));
  if (json.empty()) return passed;
  sim::OutputFile file(json);
  file.write(sim::to_json(trace_fields(trace.summary(), profile)));
  file.commit();
  return passed;
}

/// Lets a trace writer fill an OutputFile, until Ctrl-C.
class OutputFileBuffer final : public std::streambuf {
 public:
  explicit OutputFileBuffer(sim::OutputFile& file) : file_(file) {}

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    if (sim::interrupt_requested) throw sim::Interrupted();
    file_.write({text, static_cast<std::size_t>(size)});
    return size;
  }
  int_type overflow(int_type letter) override {
    if (letter != traits_type::eof())
      file_.write(std::string(1, traits_type::to_char_type(letter)));
    return traits_type::not_eof(letter);
  }

  sim::OutputFile& file_;
};

int convert_trace(const TraceOptions& options, const ConvertOptions& convert) {
  if (!convert.to_fio && convert.target != traces::FioTarget{}) {
    throw InputError("--target and --capacity apply only with --to fio");
  }
  for (const char* ending : {".gz", ".zst", ".xz", ".bz2"}) {
    if (!convert.output.ends_with(ending)) continue;
    throw InputError("--output is '" + convert.output +
                     "', but the output is not compressed; leave it out, and pipe to a compressor");
  }
  const traces::Trace trace(options.paths, options.read);
  std::vector<std::string> notes = trace.summary().notes;

  const InterruptScope interrupts;
  sim::OutputFile file(convert.output);
  OutputFileBuffer buffer(file);
  std::ostream out(&buffer);
  out.exceptions(std::ios::badbit);
  if (convert.to_fio) {
    const traces::FioLog log = traces::write_fio_log(trace, convert.target, out);
    notes.insert(notes.end(), log.notes.begin(), log.notes.end());
    notes.push_back(fmt::format("fio needs {} to have {} bytes or more{}.",
                                traces::excerpt(convert.target.path), log.target_size,
                                trace.summary().writes > 0 ? ", and will write to it" : ""));
  } else {
    traces::write_csv(trace, out);
  }
  file.commit();
  for (const std::string& note : notes) fmt::print(stderr, "{}", sim::labelled("Note", note));
  return passed;
}

/// Adds the argument and the options by which a command reads a trace.
void add_trace_source(Command& command, TraceOptions& trace) {
  command.arguments("TRACE", "The files of one trace; - is standard input", trace.paths);
  add_trace_options(command, trace.read);
  command.option("--seed", "N", "For the random choices of a fio job file (1)",
                 [&](const std::string& text) { trace.read.seed = models::parse_count(text); });
}

void add_trace_info_command(Command& parent) {
  Command command = parent.subcommand("info", "Describe a trace, without running it",
                                      "peerlane trace info traces/samples/database.csv\n"
                                      "peerlane trace info disk.blktrace.* --json -");
  auto& trace = command.state<TraceOptions>();
  auto& json = command.state<std::string>();
  command.option("--json", "FILE", "Write the description; with -, print nothing else", json);
  add_trace_source(command, trace);
  command.action([&] { return print_trace_info(trace, json); });
}

void add_trace_convert_command(Command& parent) {
  Command command = parent.subcommand(
      "convert", "Write a trace as Peerlane's CSV, or as a log that fio replays",
      "peerlane trace convert disk.blktrace.* -o disk.csv\n"
      "peerlane trace convert traces/samples/database.csv --to fio -o database.log --capacity 1G");
  auto& trace = command.state<TraceOptions>();
  auto& convert = command.state<ConvertOptions>();
  command.option("-o,--output", "FILE", "Where to write (standard output)", convert.output);
  command.option("--to", "FORMAT", "csv or fio (csv)", [&](const std::string& text) {
    const std::string name = models::lower_case(text);
    convert.to_fio = name == "fio" || name == "fio-log";
    if (!convert.to_fio && name != "csv") throw InputError("expected csv or fio");
  });
  command.suggest({"csv", "fio"});
  command.option("--target", "PATH", "The one file or drive that a fio log names (peerlane.img)",
                 convert.target.path);
  command.option(
      "--capacity", "SIZE", "The target's size, within which the volumes are placed",
      [&](const std::string& text) { convert.target.capacity = models::parse_size(text); });
  add_trace_source(command, trace);
  command.action([&] { return convert_trace(trace, convert); });
}

}  // namespace

void add_trace_command(Command& program) {
  Command command = program.subcommand("trace", "Describe or convert a trace",
                                       "peerlane trace info day.csv\n"
                                       "peerlane trace convert disk.blktrace.* -o disk.csv");
  add_trace_info_command(command);
  add_trace_convert_command(command);
  command.action([]() -> int { throw InputError("expected 'trace info' or 'trace convert'"); });
}

}  // namespace peerlane::cli
