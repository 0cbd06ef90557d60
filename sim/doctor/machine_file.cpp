#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "models/core/words.hpp"
#include "sim/config/presets.hpp"
#include "sim/doctor/report.hpp"

namespace peerlane::doctor {
namespace {

/// Text from a device or a file, fit for a comment or a quoted string.
std::string plain(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c >= 0x7f || c == '"' || c == '\\'; }, '?');
  return text;
}

bool has_part(std::string_view kind, std::string_view part) {
  return std::ranges::any_of(sim::presets(), [&](const sim::Preset& preset) {
    return preset.folder == kind && preset.name == part;
  });
}

std::string part_line(const Device& device) {
  const char* const kind = device.role == Role::gpu ? "gpu" : "ssd";
  std::string name = models::lower_case(device.name);
  std::erase(name, ' ');
  for (const sim::Preset& preset : sim::presets()) {
    if (preset.folder == kind && name.find(preset.name) != std::string::npos)
      return fmt::format("part = \"{}\"\n", preset.name);
  }
  // Parts of the link's generation, the likeliest first.
  const int generation = device.link.known() ? device.link.generation : 4;
  std::vector<const char*> likely = {generation >= 5 ? "cm7r" : "pm9a3", "p5800x"};
  if (device.role == Role::gpu)
    likely = {generation >= 5 ? "h100" : generation == 4 ? "a100" : "v100", "a100"};
  return fmt::format("part = \"{}\"  # assumed: {}\n",
                     has_part(kind, likely[0]) ? likely[0] : likely[1],
                     device.name.empty() ? "the model is unknown" : "no preset is this model");
}

std::string link_lines(const Device& device) {
  Link link = device.link;
  const char* doubt =
      link.guessed ? "  # assumed: only the product of speed and width is known" : "";
  if (!link.known()) {
    link = {4, device.role == Role::drive ? 4 : 16};
    doubt = "  # assumed: the link is unknown";
  } else if (device.role == Role::gpu && link.generation < device.best_link.generation) {
    link.generation = device.best_link.generation;
    doubt = "  # assumed: the GPU had slowed its link because it was idle";
  }
  return fmt::format("generation = {}{}\nlanes = {}\n", link.generation, doubt,
                     std::min(link.lanes, 16));
}

class MachineWriter {
 public:
  explicit MachineWriter(const Survey& survey)
      : survey_(survey),
        gpus_(survey.with_role(Role::gpu)),
        drives_(survey.with_role(Role::drive)) {
    for (const std::vector<int>* parts : {&gpus_, &drives_}) {
      for (const int part : *parts) {
        for (const int bridge : survey.bridges_above(part)) {
          if (survey.devices[bridge].role == Role::switch_up) switches_[bridge] = "";
        }
      }
    }
    std::size_t number = 0;
    for (auto& [bridge, name] : switches_) name = "switch" + std::to_string(number++);
  }

  [[nodiscard]] std::string host() const {
    const bool translates = std::ranges::any_of(
        drives_, [&](int drive) { return survey_.devices[drive].iommu.starts_with("DMA"); });
    std::string text = "\n[host]  # assumed: memory, cores and latencies are the defaults\n";
    if (survey_.sockets > 1) text += fmt::format("sockets = {}\n", std::min(survey_.sockets, 8));
    if (translates) text += "iommu = true\n";
    if (!survey_.software) text += "# assumed: no IOMMU translates\n";
    return text;
  }

  [[nodiscard]] std::string switches() const {
    std::string text = fmt::format("\n[switch]\ncount = {}\n", switches_.size());
    for (const auto& [bridge, name] : switches_) {
      std::optional<bool> redirects;
      for (const Device& port : survey_.devices) {
        if (port.parent == bridge && port.acs_redirect)
          redirects = redirects.value_or(false) || *port.acs_redirect;
      }
      text += table(name, bridge);
      if (redirects.value_or(false)) text += "acs_redirect = true\n";
      if (!redirects) text += "# assumed: ACS does not redirect\n";
    }
    return text;
  }

  [[nodiscard]] std::string gpus() const {
    if (gpus_.empty())
      return "\n[gpu]\ncount = 1  # assumed: none was found\n" + part_line({.role = Role::gpu});
    return parts("gpu", gpus_);
  }

  [[nodiscard]] std::string drives() const {
    if (!drives_.empty()) return parts("ssd", drives_);
    std::string text = fmt::format(
        "\n[ssd]\ncount = {}  # assumed: none was found, so one lies beside each GPU\n{}",
        std::max<std::size_t>(gpus_.size(), 1), part_line({.role = Role::drive}));
    for (std::size_t i = 0; i < gpus_.size(); ++i)
      text += fmt::format("\n[ssd{}]\nparent = \"{}\"  # assumed\n", i, parent_of(gpus_[i]));
    return text;
  }

 private:
  [[nodiscard]] std::string parent_of(int device) const {
    for (const int bridge : survey_.bridges_above(device)) {
      if (switches_.contains(bridge)) return switches_.at(bridge);
    }
    const int socket = survey_.devices[device].socket % 8;
    return socket == 0 ? "root" : "root" + std::to_string(socket);
  }

  [[nodiscard]] std::string table(const std::string& name, int index) const {
    const Device& device = survey_.devices[index];
    return fmt::format("\n[{}]  # {}\n{}parent = \"{}\"\n{}", name,
                       plain(device.address + (device.name.empty() ? "" : " " + device.name)),
                       device.role == Role::switch_up ? "" : part_line(device), parent_of(index),
                       link_lines(device));
  }

  [[nodiscard]] std::string parts(const char* kind, const std::vector<int>& indices) const {
    std::string text = fmt::format("\n[{}]\ncount = {}\n", kind, indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i)
      text += table(kind + std::to_string(i), indices[i]);
    return text;
  }

  const Survey& survey_;
  std::vector<int> gpus_, drives_;
  std::map<int, std::string> switches_;
};

}  // namespace

std::string machine_file_for(const Survey& survey, const Diagnosis& diagnosis) {
  const auto some_pair_takes = [&](std::string_view route) {
    return std::ranges::count(diagnosis.pairs, route, &Pair::cufile_route) != 0;
  };
  const bool certain = some_pair_takes("direct") || some_pair_takes("staged");
  const bool possible = diagnosis.pairs.empty() || some_pair_takes("unknown");
  const MachineWriter writer(survey);
  return fmt::format(
      "# Written by `peerlane doctor`. Check each line that says \"assumed\".\nformat = "
      "1\ndescription = \"From {}\"\n{}{}{}{}\n[cufile]\ndirect = {}{}\n",
      plain(survey.source), writer.host(), writer.switches(), writer.gpus(), writer.drives(),
      certain || possible, !certain && possible ? "  # assumed: the doctor could not tell" : "");
}

}  // namespace peerlane::doctor
