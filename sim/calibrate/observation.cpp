#include "sim/calibrate/observation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "drivers/errors.hpp"
#include "models/core/units.hpp"
#include "sim/results/json.hpp"

namespace peerlane::sim {
namespace {

/// The jobs of one of fio's groups, which ran at the same time.
struct FioGroup {
  std::string name;
  std::string pattern;
  std::string unusable;
  double read_iops = 0;
  double iops = 0;
  double bytes_per_second = 0;
  double in_flight = 0;
};

/// fio prints notes before its JSON, and with `normal,json` a report around it.
std::string_view json_within(std::string_view text) {
  const std::size_t first = text.starts_with('{') ? 0 : text.find("\n{");
  const std::size_t last = text.rfind("\n}");
  if (first == std::string_view::npos) return text;
  return last == std::string_view::npos || last < first ? text.substr(first)
                                                        : text.substr(first, last + 2 - first);
}

void add_fio_job(const Fields& fields, const std::string& job, FioGroup& group) {
  const auto number = [&](const std::string& key) {
    return number_in(find_field(fields, job + key)).value_or(0);
  };
  const auto text = [&](const std::string& path) {
    const auto* value = std::get_if<std::string>(find_field(fields, path));
    return value == nullptr ? std::string() : *value;
  };
  const auto option = [&](std::initializer_list<const char*> names) {
    for (const std::string& section : {job + "job options.", std::string("global options.")}) {
      for (const char* name : names) {
        if (std::string value = text(section + name); !value.empty()) return value;
      }
    }
    return std::string();
  };
  const std::string pattern = option({"rw", "readwrite"}) + " " + option({"bs", "blocksize"});
  if (group.pattern.empty()) group = {text(job + "jobname"), pattern};
  if (pattern != group.pattern) group.unusable = "different loads ran at once; add stonewall";
  if (option({"direct"}) != "1" && option({"buffered"}) != "0" &&
      !option({"ioengine"}).ends_with("spdk") && option({"ioengine"}) != "io_uring_cmd")
    group.unusable = "it measured the page cache; add direct=1";
  if (number("error") != 0) group.unusable = "it ended with an error";
  for (const std::string direction : {"read.", "write."}) {
    const double iops = number(direction + "iops");
    if (!(iops > 0) || number(direction + "total_ios") == 0) continue;
    group.iops += iops;
    group.read_iops += direction == "read." ? iops : 0;
    group.bytes_per_second +=
        iops * number(direction + "io_bytes") / number(direction + "total_ios");
    // By Little's law, so that synchronous engines and numjobs come out right.
    group.in_flight += iops * number(direction + "lat_ns.mean") * 1e-9;
  }
}

}  // namespace

std::string Observation::describe() const {
  const std::string mix = fmt::format("requests, {:.0f}% reads", read_percent);
  return fmt::format("{} {} {}, depth {}", models::format_size(bytes),
                     random ? "random" : "sequential",
                     reads() ? "reads" : (writes() ? "writes" : mix), depth);
}

BenchOptions Observation::load() const {
  // Writes have first to fill the drive's buffer.
  const std::uint64_t filling = reads() || depth == 1 ? 0 : 24 * kMiB / std::max(bytes, 4 * kKiB);
  // The queue runs dry at the end, which costs the rate of a load of 24 rounds up to 7%.
  const std::uint64_t least = depth * (large() ? 8ULL : 24ULL);
  // Several drives share a depth above 512, and each needs its own share of the bytes.
  const std::uint64_t budget = 64 * kMiB * (depth > 512 ? std::min(depth / 256, 16U) : 1);
  const std::uint64_t steady =
      std::min<std::uint64_t>(depth * 192ULL, budget / std::max(bytes, 4 * kKiB));
  return {.rw = random ? BenchOptions::Pattern::randrw : BenchOptions::Pattern::rw,
          .rwmixread = read_percent,
          .bs = bytes,
          .ios = std::max<std::uint64_t>({least, steady, filling, large() ? 100U : 1000U}),
          .depth = depth,
          .warmup_requests = 2 * depth + filling};
}

std::vector<Observation> observations_of(const Datasheet& sheet) {
  constexpr std::uint64_t kLarge = 128 * kKiB;
  std::vector<Observation> all;
  if (sheet.read_latency != 0) all.push_back({.iops = 1 / sheet.read_latency});
  if (sheet.write_latency != 0) all.push_back({.read_percent = 0, .iops = 1 / sheet.write_latency});
  if (sheet.read_iops != 0) all.push_back({.depth = 512, .iops = sheet.read_iops});
  if (sheet.write_iops != 0)
    all.push_back({.read_percent = 0, .depth = 128, .iops = sheet.write_iops});
  if (sheet.read_bandwidth != 0)
    all.push_back({false, 100, kLarge, 64, sheet.read_bandwidth / kLarge, true});
  if (sheet.write_bandwidth != 0)
    all.push_back({false, 0, kLarge, 32, sheet.write_bandwidth / kLarge, true});
  return all;
}

std::vector<Observation> read_fio_results(const std::string& path,
                                          std::vector<std::string>& notes) {
  const std::string text = read_text_file(path);
  const Fields fields = from_json(json_within(text), path);
  std::map<double, FioGroup> groups;
  for (std::size_t i = 0;; ++i) {
    const std::string job = fmt::format("jobs.{}.", i);
    const std::optional<double> group = number_in(find_field(fields, job + "groupid"));
    if (!group) break;
    add_fio_job(fields, job, groups[*group]);
  }
  if (groups.empty())
    throw InputError(path + " has no jobs; expected the output of fio --output-format=json");

  std::vector<Observation> all;
  std::string reasons;
  for (auto& [number, group] : groups) {
    const double bytes = group.bytes_per_second / group.iops;
    if (group.unusable.empty() && !(group.in_flight > 0))
      group.unusable = "it has no reads or writes with a latency";
    if (group.unusable.empty() &&
        !(bytes >= 512 && bytes <= 64 * kMiB && group.in_flight <= 65536 &&
          group.in_flight * bytes <= 4 * kGiB))
      group.unusable = "expected requests of 512 B to 64 MiB, and up to 65,536 or 4 GiB in flight";
    if (!group.unusable.empty()) {
      notes.push_back(
          fmt::format("{}: job '{}' is left out: {}.", path, group.name, group.unusable));
      reasons += "\n" + notes.back();
      continue;
    }
    const bool random = group.pattern.starts_with("rand");
    all.push_back({random, std::round(100 * group.read_iops / group.iops),
                   512 * static_cast<std::uint64_t>(std::llround(bytes / 512)),
                   static_cast<std::uint32_t>(std::max(1.0, std::round(group.in_flight))),
                   group.iops, !random});
    // A lone request's latency leaves out the time that fio takes between two.
    if (all.back().depth == 1) all.back().iops /= group.in_flight;
  }
  if (all.empty()) throw InputError(path + " has no job that describes a drive" + reasons);
  return all;
}

}  // namespace peerlane::sim
