#pragma once

#include <span>
#include <string_view>

namespace peerlane::sim {

/// A TOML file of models/systems, built into the program.
struct Preset {
  std::string_view folder;  ///< Empty for a machine. For a part, its table, such as "ssd".
  std::string_view name;
  std::string_view text;
};

std::span<const Preset> presets();
/// The files of sim/validate/points, one for each rig.
std::span<const Preset> point_files();
/// The files of sim/cli/shells, each in the folder of its shell. Only the program has these.
std::span<const Preset> completion_scripts();

}  // namespace peerlane::sim
