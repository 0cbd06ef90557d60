#pragma once

#include <string>
#include <vector>

#include "sim/results/result.hpp"

namespace peerlane::sim {

struct TestCase {
  std::string group;
  std::string name;
  double seconds = 0;
  std::string failure;  ///< Its type. Empty when the case passed.
  std::string message;
  std::string detail;
};

/// JUnit XML, which CI services show as a list of tests.
std::string junit_xml(const std::string& suite, const std::vector<TestCase>& cases);

/// A case for the run's own checks, and one for each expectation.
std::vector<TestCase> cases_of(const Result& result);

}  // namespace peerlane::sim
