#pragma once

#include <string>
#include <vector>

#include "sim/config/settings.hpp"

namespace peerlane::sim {

/// The settings of one file or one option. A later layer overrides an earlier one.
struct Layer {
  std::string description;
  std::vector<Setting> settings;
  std::string caution;
};

/// A preset or a file, after the layers of its `base`. `folder` is empty for a machine, and names
/// the table for a part. `origin` is who asked, for messages.
std::vector<Layer> load_layers(const std::string& folder, const std::string& name,
                               const std::string& origin);

}  // namespace peerlane::sim
