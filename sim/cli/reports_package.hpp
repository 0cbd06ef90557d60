#pragma once

#include <string>
#include <vector>

namespace peerlane::cli {

/// The command that runs the package in reports/ with those arguments. Throws MissingError when no
/// Python has what it needs.
std::vector<std::string> reports_command(const std::vector<std::string>& arguments);

}  // namespace peerlane::cli
