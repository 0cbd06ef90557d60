#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/core/time.hpp"

namespace peerlane::models {

/// A rule that the code under test broke.
struct Violation {
  std::string rule;  ///< A stable name, such as "doorbell.range".
  std::string message;
  Time time{};
  std::string thread;  ///< Who broke it, such as "thread 5". Empty when that is not known.
  std::string source;  ///< The file and line.
  std::vector<std::string> events;  ///< The last that bear on it, the oldest first.
};

/// Collects violations. It keeps the first few of each rule, and counts the rest.
class Violations {
 public:
  static constexpr std::size_t kKeptPerRule = 8;

  void add(Violation violation) {
    ++count_;
    if (keeps(violation.rule)) kept_.push_back(std::move(violation));
  }

  /// Whether another violation of that rule would be kept.
  [[nodiscard]] bool keeps(const std::string& rule) const {
    std::size_t same = 0;
    for (const Violation& earlier : kept_) same += earlier.rule == rule ? 1 : 0;
    return same < kKeptPerRule;
  }

  [[nodiscard]] const std::vector<Violation>& kept() const { return kept_; }
  [[nodiscard]] std::uint64_t count() const { return count_; }

 private:
  std::vector<Violation> kept_;
  std::uint64_t count_ = 0;
};

}  // namespace peerlane::models
