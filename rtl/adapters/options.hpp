#pragma once

#include <string>
#include <vector>

#include "models/core/time.hpp"

namespace peerlane::rtl {

/// `--rtl`, and the options whose names begin so.
struct Options {
  bool enabled = false;
  std::string only;                 ///< "queue_engine" or "switch_port", or empty for both.
  std::vector<std::string> blocks;  ///< Shared libraries that replace the built-in designs.
  std::vector<std::string> plusargs;
  models::Time clock{1000};  ///< The period.
  double stall = 0;          ///< The chance that an adapter holds a stream up in any cycle.
  std::string waves;         ///< A folder.
  std::string coverage;      ///< A folder.
  /// The refining options as they were typed, for a command that repeats a run.
  std::vector<std::string> words;
};

}  // namespace peerlane::rtl
