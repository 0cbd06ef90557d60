#include "sim/cli/compare_results.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "drivers/errors.hpp"
#include "models/core/units.hpp"
#include "sim/cli/run_outputs.hpp"
#include "sim/config/settings.hpp"
#include "sim/results/json.hpp"
#include "sim/results/junit.hpp"

namespace peerlane::cli {
namespace {

double figure_in(const sim::Fields& result, const std::string& path) {
  return sim::number_in(sim::find_field(result, path)).value_or(0);
}

bool says(const sim::Fields& result, const char* path, bool value) {
  const bool* flag = std::get_if<bool>(sim::find_field(result, path));
  return flag != nullptr && *flag == value;
}

sim::Fields read_load_result(const std::string& given, const std::string& out) {
  const std::string path = std::filesystem::is_directory(given) ? given + "/result.json" : given;
  if (std::error_code ignored;
      !out.empty() && std::filesystem::equivalent(path, out + "/result.json", ignored))
    throw InputError("--out would replace " + path);
  sim::Fields result = sim::from_json(sim::read_text_file(path), path);
  if (!sim::number_in(sim::find_field(result, "iops")))
    throw InputError(path + " is not the result of a load: it has no iops");
  if (figure_in(result, "schema") != sim::kSchema) {
    throw InputError(fmt::format("{} has schema {}; this version reads {}", path,
                                 figure_in(result, "schema"), sim::kSchema));
  }
  return result;
}

std::string figure_text(const std::string& path, double value) {
  if (path == "iops") return models::format_number(value);
  return path == "bytes_per_second" ? models::format_bandwidth(value)
                                    : models::format_seconds(value / 1e6);
}

/// One case for each figure that the baseline has. The message gives both values and the change.
void add_figure_cases(const sim::Fields& baseline, const sim::Fields& result,
                      const std::string& name, double tolerance,
                      std::vector<sim::TestCase>& cases) {
  for (const std::string path :
       {"iops", "bytes_per_second", "latency_us.read.mean", "latency_us.read.p99",
        "latency_us.write.mean", "latency_us.write.p99"}) {
    const double before = figure_in(baseline, path);
    const double after = figure_in(result, path);
    if (before == 0) continue;
    const double change = after / before - 1;
    const bool worse = after == 0 || (path.starts_with("latency") ? change : -change) > tolerance;
    cases.push_back({name, path, 0, worse ? "regression" : "",
                     fmt::format("{:<12} to {:<12}{:+7.1f}%", figure_text(path, before),
                                 after == 0 ? "none" : figure_text(path, after), 100 * change)});
  }
}

}  // namespace

int compare_results(const CompareOptions& options) {
  if (options.files.size() < 2)
    throw InputError(
        "expected a baseline and at least one more result file, or --paths and a command");
  std::vector<sim::Fields> results;
  std::vector<sim::TestCase> cases;
  std::string text;
  for (const std::string& name : options.files) {
    const sim::Fields& result = results.emplace_back(read_load_result(name, options.out));
    const std::size_t first = cases.size();
    // The figures of a run that failed, or whose host lagged, say nothing of the machine.
    const bool failed_run = says(result, "passed", false);
    const bool lagged = says(result, "hil.lagging", true);
    cases.push_back({name, "checks", 0, failed_run || lagged ? "checks" : "",
                     failed_run ? "the run failed"
                     : lagged   ? "the host lagged"
                                : "passed"});
    if (results.size() > 1)
      add_figure_cases(results.front(), result, name, options.tolerance, cases);
    text += name + (results.size() == 1 ? " (baseline)\n" : "\n");
    for (const sim::TestCase& one : std::span(cases).subspan(first)) {
      text += fmt::format("  {:<23}{}{}\n", one.name, one.message,
                          one.failure == "regression" ? "  WORSE" : "");
    }
    for (const char* count : {"requests.read_bytes", "requests.write_bytes"}) {
      if (figure_in(result, count) != figure_in(results.front(), count))
        text += fmt::format("  Its {} differ from the baseline's.\n", count);
    }
  }
  const auto failures = std::count_if(
      cases.begin(), cases.end(), [](const sim::TestCase& one) { return !one.failure.empty(); });
  const std::string verdict =
      failures == 0 ? fmt::format("PASSED: nothing is over {:g}% worse than the baseline.",
                                  100 * options.tolerance)
                    : fmt::format("FAILED: {} of {} checks, with a tolerance of {:g}%.", failures,
                                  cases.size(), 100 * options.tolerance);
  if (options.json != "-") fmt::print("{}\n{}\n", text, verdict);

  sim::Fields fields{{"passed", failures == 0},
                     {"verdict", verdict},
                     {"tolerance", options.tolerance},
                     {"names", options.files}};
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (const auto& [path, value] : results[i])
      fields.emplace_back(fmt::format("results.{}.{}", i, path), value);
  }
  if (!options.json.empty()) sim::write_file(options.json, sim::to_json(fields));
  if (!options.junit.empty())
    sim::write_file(options.junit, sim::junit_xml("peerlane compare", cases));
  if (!options.out.empty()) {
    sim::write_file(result_in(options.out), sim::to_json(fields));
    draw_page(options.out);
  }
  return failures == 0 ? passed : failed;
}

}  // namespace peerlane::cli
