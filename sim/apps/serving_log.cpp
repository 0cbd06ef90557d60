#include "sim/apps/serving_log.hpp"

#include <algorithm>
#include <cmath>

#include "drivers/errors.hpp"
#include "sim/results/json.hpp"
#include "traces/input.hpp"
#include "traces/text.hpp"
#include "traces/trace.hpp"

namespace peerlane::apps {
namespace {

ServingLog::Prompt read_prompt(const traces::Input& input, std::string_view line) {
  constexpr double kLatest = 9e12;
  sim::Fields fields;
  try {
    fields = sim::from_json(line, "this line");
  } catch (const InputError& error) {
    input.fail(error.what());
  }
  const std::optional<double> time = sim::number_in(sim::find_field(fields, "timestamp"));
  if (!time || *time < 0 || *time > kLatest)
    input.fail("expected a \"timestamp\" in milliseconds, from 0 to 9e12");
  ServingLog::Prompt prompt{std::chrono::nanoseconds(std::llround(*time * 1e6))};
  const sim::Result::Value* ids = sim::find_field(fields, "hash_ids");
  const auto* words = std::get_if<std::vector<std::string>>(ids);
  if (const auto* numbers = std::get_if<std::vector<std::uint64_t>>(ids)) {
    prompt.blocks = *numbers;
  } else if (words == nullptr || !words->empty()) {
    input.fail("expected \"hash_ids\", a list of whole numbers that are not negative");
  }
  return prompt;
}

}  // namespace

ServingLog read_serving_log(const std::string& path) {
  traces::Input input(path);
  ServingLog log{input.name()};
  bool any_block = false;
  while (const std::optional<std::string_view> raw = input.next_line()) {
    std::string_view line = traces::trim(*raw);
    // A JSON list with an object on each line will do too.
    if (line.ends_with(',')) line.remove_suffix(1);
    if (line.empty() || line == "[" || line == "]" || line.starts_with('#')) continue;
    any_block = !log.prompts.emplace_back(read_prompt(input, line)).blocks.empty() || any_block;
  }
  if (!any_block)
    throw traces::TraceError(input.name() + " has no request with a block in its \"hash_ids\"");
  std::stable_sort(log.prompts.begin(), log.prompts.end(),
                   [](const auto& one, const auto& other) { return one.arrival < other.arrival; });
  const std::chrono::nanoseconds origin = log.prompts.front().arrival;
  for (ServingLog::Prompt& prompt : log.prompts) prompt.arrival -= origin;
  return log;
}

}  // namespace peerlane::apps
