#pragma once

#include <tsl/robin_map.h>

#include "drivers/gpu/arithmetic.hpp"

namespace peerlane::models {

struct MixHash {
  std::size_t operator()(std::uint64_t key) const { return mix(key); }
};

/// A fast map from numbers. No result may depend on the order in which it iterates.
template <class Value>
using FlatMap = tsl::robin_map<std::uint64_t, Value, MixHash>;

}  // namespace peerlane::models
