#pragma once

#include <string>
#include <vector>

#include "sim/config/machine_config.hpp"

namespace peerlane::sim {

/// A table of a machine file.
struct TableKind {
  const char* name;
  const char* about;
  /// For a kind of part, of which [ssd] describes all and [ssd3] one: how many there may be, and
  /// how many there are unless `count` says otherwise. Other tables have no `most`.
  std::uint32_t least;
  std::uint32_t most;
  /// Adds one to the machine, and declares its parameters. `media` is empty unless it was set.
  void (*add)(MachineConfig& machine, const std::string& name, const std::string& media,
              models::Parameters& parameters);

  [[nodiscard]] bool counted() const { return most != 0; }
};

const std::vector<TableKind>& table_kinds();

/// The key of every parameter, such as "ssd.lanes", sorted.
std::vector<std::string> parameter_keys();

/// Refuses what no single setting shows, and puts parent switches first.
void check_machine(MachineConfig& machine);

}  // namespace peerlane::sim
