#pragma once

#include <string>
#include <vector>

namespace peerlane::cli {

struct CompareOptions {
  std::vector<std::string> files;  ///< The baseline comes first.
  double tolerance = 0.05;
  std::string json;
  std::string junit;
  std::string out;
};

/// Judges results against a baseline, and returns the exit code.
int compare_results(const CompareOptions& options);

}  // namespace peerlane::cli
