#include "sim/cli/run_outputs.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "drivers/errors.hpp"
#include "sim/cli/reports_package.hpp"
#include "sim/results/json.hpp"
#include "sim/results/junit.hpp"
#include "sim/validate/process.hpp"

namespace peerlane::cli {

void add_report_options(Command& command, ReportOptions& options) {
  command.option("--out", "DIR",
                 "Write report.html, result.json, junit.xml and timeline.json there", options.out);
  command.option("--junit", "FILE", "Write the checks and expectations as JUnit XML",
                 options.junit);
  command.option("--timeline", "FILE", "Write a timeline that Perfetto opens", options.timeline);
}

void check_outputs(const std::vector<std::string>& outputs) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  std::set<fs::path> seen;
  for (const std::string& output : outputs) {
    if (output.empty() || fs::is_character_file(output, ignored)) continue;
    if (!seen.insert(fs::weakly_canonical(fs::absolute(output), ignored)).second)
      throw InputError("two outputs are both " + output + "; expected a file for each");
    // An option names it once, also as --option=FILE or -oFILE. Any other argument that names it
    // is an input.
    const auto names_it = [&](const std::string& word) {
      return fs::equivalent(word, output, ignored) ||
             fs::equivalent(word.substr(word.find('=') + 1), output, ignored) ||
             (word.starts_with("-o") && fs::equivalent(word.substr(2), output, ignored));
    };
    if (std::count_if(program_arguments().begin(), program_arguments().end(), names_it) > 1)
      throw InputError(output +
                       " is both an input and an output; expected another file for the output");
  }
}

std::string result_in(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError("cannot create " + folder + ": " + error.message());
  return folder + "/result.json";
}

ReportFiles::ReportFiles(const ReportOptions& options, sim::RunOptions& run)
    : folder_(options.out) {
  const auto open = [&](std::optional<sim::OutputFile>& file, const std::string& own,
                        const char* name) {
    if (!own.empty() || !folder_.empty()) file.emplace(own.empty() ? folder_ + name : own);
  };
  if (!folder_.empty()) result_.emplace(result_in(folder_));
  open(junit_, options.junit, "/junit.xml");
  open(events_, options.timeline, "/timeline.json");
  if (events_)
    run.recorders.emplace_back([this](const sim::Record& record) { timeline_.add(record); });
}

void ReportFiles::complete(sim::Result& result) const {
  timeline_.report(result);
}

void ReportFiles::write(const sim::Result& result) {
  if (result_) result_->write(sim::to_json(sim::fields_of(result)));
  if (junit_) junit_->write(sim::junit_xml("peerlane", sim::cases_of(result)));
  if (events_) timeline_.write_events(*events_);
  for (auto* file : {&result_, &junit_, &events_}) {
    if (*file) (*file)->commit();
  }
  if (result_) draw_page(folder_);
}

void draw_page(const std::string& folder) {
  const sim::Ending ending =
      sim::Process(
          reports_command({"report", "--out=" + folder + "/report.html", "--", result_in(folder)}))
          .wait();
  if (ending.code != 0)
    throw InputError("the result is in " + folder + ", but its page failed: " + ending.err);
  std::fputs(ending.err.c_str(), stderr);
}

}  // namespace peerlane::cli
