#include "sim/doctor/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/core/units.hpp"
#include "sim/results/summary.hpp"

namespace peerlane::doctor {
namespace {

using sim::labelled;

std::vector<std::string> names_of(RouteSet routes) {
  std::vector<std::string> names;
  for (std::size_t route = 0; route < kRouteNames.size(); ++route) {
    if ((routes >> route & 1) != 0) names.emplace_back(kRouteNames[route]);
  }
  return names;
}

std::string joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

/// GPUs and drives are numbered in order of address, as in the machine file.
std::uint64_t number_of(const Survey& survey, int device) {
  const std::vector<int> same = survey.with_role(survey.devices[device].role);
  return std::ranges::find(same, device) - same.begin();
}

std::string device_lines(const Survey& survey, Role role, const char* kind) {
  std::string text;
  for (const int index : survey.with_role(role)) {
    const Device& device = survey.devices[index];
    std::vector<std::string> facts{device.address, "socket " + std::to_string(device.socket),
                                   "link " + device.link.text()};
    if (!device.name.empty()) facts.push_back(device.name);
    if (device.bar1_bytes != 0) facts.push_back("BAR1 " + models::format_size(device.bar1_bytes));
    if (device.bytes != 0) facts.push_back(models::format_size(device.bytes));
    text += labelled(kind + std::to_string(number_of(survey, index)), joined(facts));
  }
  return text;
}

/// One row for each GPU and the drives that fare alike with it.
std::string pair_table(const Survey& survey, const Diagnosis& diagnosis) {
  constexpr std::string_view kRow = "{:<7}{:<16}{:<11}{:<8}{:<15}{:<15}{}\n";
  std::vector<std::pair<std::string, std::vector<std::string>>> rows;
  for (const Pair& pair : diagnosis.pairs) {
    std::string verdicts = fmt::format(kRow, "gpu" + std::to_string(number_of(survey, pair.gpu)),
                                       kDistanceNames.at(static_cast<std::size_t>(pair.distance)),
                                       pair.verdict(nvidia_fs), pair.verdict(p2pdma),
                                       pair.verdict(gpu_initiated), pair.cufile_route(), "");
    verdicts.pop_back();
    auto row =
        std::ranges::find_if(rows, [&](const auto& other) { return other.first == verdicts; });
    if (row == rows.end()) row = rows.insert(row, {verdicts, {}});
    row->second.push_back(std::to_string(number_of(survey, pair.drive)));
  }
  std::string text = rows.empty()
                         ? ""
                         : "\n" + fmt::format(kRow, "GPU", "shares", "nvidia-fs", "p2pdma",
                                              "gpu-initiated", "cuFile takes", "with drives");
  for (const auto& [verdicts, drives] : rows) text += verdicts + joined(drives) + "\n";
  return text;
}

std::string verdict_on(const Survey& survey, const Diagnosis& diagnosis) {
  if (diagnosis.pairs.empty()) return "There is no pair of a GPU and an NVMe drive.";
  const auto count = [&](std::string_view route) {
    return std::ranges::count(diagnosis.pairs, route, &Pair::cufile_route);
  };
  if (!survey.software) {
    return fmt::format(
        "{} of {} pairs share a switch. Which routes work depends on the machine's software.",
        std::ranges::count(diagnosis.pairs, Distance::pcie_switch, &Pair::distance),
        diagnosis.pairs.size());
  }
  return fmt::format(
      "cuFile avoids host memory for {} of {} pairs{}.", count("direct") + count("staged"),
      diagnosis.pairs.size(),
      count("unknown") == 0 ? "" : fmt::format(", and may for {} more", count("unknown")));
}

}  // namespace

std::string report_text(const Survey& survey, const Diagnosis& diagnosis) {
  std::string text =
      labelled("Machine", fmt::format("{}: {} socket{}{}", survey.source, survey.sockets,
                                      survey.sockets == 1 ? "" : "s",
                                      survey.cpu_name.empty() ? "" : ", " + survey.cpu_name));
  if (const auto& software = survey.software) {
    text += labelled(
        "Software",
        fmt::format("Linux {}, GPU driver {}, cuFile batches of up to {}", software->kernel,
                    software->gpu_driver.empty() ? "none" : software->gpu_driver,
                    software->batch_limit));
  }
  text += device_lines(survey, Role::gpu, "gpu") + device_lines(survey, Role::drive, "ssd") +
          pair_table(survey, diagnosis);
  for (const std::string_view severity : {"blocker", "doubt", "advice"}) {
    for (const Finding& finding : diagnosis.findings) {
      if (finding.severity() != severity) continue;
      text += "\n" + labelled(severity, finding.id + ": " + finding.message);
      if (!finding.subjects.empty()) text += labelled("  at", joined(finding.subjects));
      if (finding.blocks != 0) text += labelled("  blocks", joined(names_of(finding.blocks)));
      if (finding.doubts != 0) text += labelled("  may block", joined(names_of(finding.doubts)));
      text += labelled("  to mend", finding.fix);
    }
  }
  return text + "\n" + labelled("Verdict", verdict_on(survey, diagnosis));
}

sim::Fields report_fields(const Survey& survey, const Diagnosis& diagnosis) {
  sim::Fields fields{{"source", survey.source},
                     {"sockets", static_cast<std::uint64_t>(survey.sockets)},
                     {"verdict", verdict_on(survey, diagnosis)}};
  for (const char* list : {"gpus", "drives", "pairs", "findings"})
    fields.emplace_back(list, std::vector<std::string>{});
  std::string item;
  const auto add = [&](std::string_view key, sim::Result::Value value) {
    fields.emplace_back(fmt::format("{}.{}", item, key), std::move(value));
  };
  for (const Role role : {Role::gpu, Role::drive}) {
    for (const int index : survey.with_role(role)) {
      const Device& device = survey.devices[index];
      item = fmt::format("{}.{}", role == Role::gpu ? "gpus" : "drives", number_of(survey, index));
      add("address", device.address);
      add("name", device.name);
      add("driver", device.driver);
      add("socket", static_cast<std::uint64_t>(device.socket));
      add("link.generation", static_cast<std::uint64_t>(device.link.generation));
      add("link.lanes", static_cast<std::uint64_t>(device.link.lanes));
      add("link.guessed", device.link.guessed);
      add(role == Role::gpu ? "bar1_bytes" : "bytes",
          role == Role::gpu ? device.bar1_bytes : device.bytes);
    }
  }
  for (std::size_t i = 0; i < diagnosis.pairs.size(); ++i) {
    const Pair& pair = diagnosis.pairs[i];
    item = fmt::format("pairs.{}", i);
    add("gpu", number_of(survey, pair.gpu));
    add("drive", number_of(survey, pair.drive));
    add("shares", std::string(kDistanceNames.at(static_cast<std::size_t>(pair.distance))));
    for (const Route route : {nvidia_fs, p2pdma, gpu_initiated, compatibility})
      add(fmt::format("routes.{}", kRouteNames[route]), std::string(pair.verdict(route)));
    add("cufile", std::string(pair.cufile_route()));
    add("findings", std::vector<std::uint64_t>(pair.findings.begin(), pair.findings.end()));
  }
  for (std::size_t i = 0; i < diagnosis.findings.size(); ++i) {
    const Finding& finding = diagnosis.findings[i];
    item = fmt::format("findings.{}", i);
    add("id", finding.id);
    add("severity", std::string(finding.severity()));
    add("message", finding.message);
    add("fix", finding.fix);
    add("subjects", finding.subjects);
    add("blocks", names_of(finding.blocks));
    add("may_block", names_of(finding.doubts));
  }
  return fields;
}

}  // namespace peerlane::doctor
