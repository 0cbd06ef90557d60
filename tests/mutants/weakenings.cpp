// Weakens every fence, ordered atomic and wait of the NVMe stack in turn, and passes if each is
// caught under a rule that the table expects of its line.

#include <fmt/core.h>

#include <fstream>

#include "models/core/words.hpp"
#include "sim/verify/campaign.hpp"

namespace {

using namespace peerlane;

struct Expected {
  const char* code;  ///< On the line, or in the comment above it.
  const char* rules;
};

constexpr Expected kExpected[] = {
    {"that this thread made or acquired", "ring.unpublished ring.completion_reread"},
    {"differs(*queue.disabled", "buffer.unacquired"},
    {"at_least(queue.rung", "doorbell.order"},
    {"queue.ready[", "ring.unpublished"},
    {"Orders the register store", "doorbell.order"},
    {"queue.cq[end", "ring.completion_unacquired"},
    {"Orders the payloads", "buffer.unacquired memory.race"},
    {"wait(goal, gpu::claim(queue.reaper)", "buffer.unacquired memory.race"},
    {"wait(goal, arrival", "ring.completion_unacquired"},
    {"store(queue.reaper", "memory.race"},
    {"lock.departures", "buffer.unpublished memory.race"},
    {"claim(life.closer)", "doorbell.order"},
    {"wait(gpu::claim(", "doorbell.order"},
    {"life.closed", "doorbell.order"},
    {"queue.pushed, needed", "buffer.unacquired memory.race"},
};

/// The line that "FILE:LINE:KIND" names, with the one before it.
std::string code_of(const std::string& weakening) {
  const models::Weakening site = models::Weakening::parse(weakening);
  std::ifstream file(PEERLANE_SOURCE_DIR "/" + site.file);
  std::string before;
  std::string line;
  for (int number = 0; number < site.line; ++number) {
    before = line;
    std::getline(file, line);
  }
  return (models::trimmed(before).starts_with("//") ? before : "") + line;
}

bool as_expected(const sim::Audit& audit) {
  const std::string code = code_of(audit.weakening);
  for (const Expected& row : kExpected) {
    const std::vector<std::string> rules = models::split(row.rules, ' ');
    if (code.find(row.code) != std::string::npos)
      return audit.failure &&
             std::count(rules.begin(), rules.end(), audit.failure->finding.rule) != 0;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) try {
  sim::CampaignOptions options{.seeds = 40};
  for (const char* name : {"io", "faults", "late_writes"})
    options.scenarios.push_back(&sim::find_scenario(name));
  const sim::CampaignReport report = sim::run_campaign(options);
  options.seeds = argc > 1 ? std::stoi(argv[1]) : 3000;
  bool passed = report.failure() == nullptr;
  const std::vector<sim::Audit> audits = sim::audit_ordering(options, report, "drivers/nvme/");
  for (const sim::Audit& audit : audits) {
    fmt::print("{} {}: {}\n", as_expected(audit) ? "ok" : "UNEXPECTED", audit.weakening,
               audit.failure ? fmt::format("{} (seed {})", audit.failure->finding.rule,
                                           audit.failure->found.seed)
                             : "survived");
    passed = passed && as_expected(audit);
  }
  return passed && audits.size() >= 2 * std::size(kExpected) ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
