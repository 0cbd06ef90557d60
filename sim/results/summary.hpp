#pragma once

#include <string>

#include "sim/results/result.hpp"

namespace peerlane::sim {

/// The result for people, ending with the verdict.
std::string summary_of(const Result& result);

/// "PASSED: ..." or "FAILED: ...", in one sentence.
std::string verdict_of(const Result& result);

/// A label and its text, wrapped to a terminal's width, as the summary lays them out. Control
/// characters in the text are replaced.
std::string labelled(std::string_view label, std::string_view text);

}  // namespace peerlane::sim
