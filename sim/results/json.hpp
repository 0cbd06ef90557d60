#pragma once

#include <string>
#include <vector>

#include "sim/results/result.hpp"

namespace peerlane::sim {

/// The version of every JSON document that Peerlane writes.
inline constexpr std::uint64_t kSchema = 1;

/// Fields by path, as Result::set takes them.
using Fields = std::vector<std::pair<std::string, Result::Value>>;

/// Every field of the result's JSON, in order.
Fields fields_of(const Result& result);

/// A document with "schema" and these fields. Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Fields& fields);

}  // namespace peerlane::sim
