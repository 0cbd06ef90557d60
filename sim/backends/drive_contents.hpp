#pragma once

#include <fmt/core.h>

#include <deque>

#include "models/media/sparse_store.hpp"
#include "sim/backends/rig.hpp"
#include "sim/checks/pattern_recipe.hpp"

namespace peerlane::sim {

/// The first contents of that many modelled drives.
inline std::deque<models::SparseStore> make_contents(std::size_t drives, const RigNeeds& needs) {
  std::deque<models::SparseStore> contents;
  for (std::size_t i = 0; i < drives; ++i)
    contents.emplace_back(needs.patterned ? std::make_shared<PatternRecipe>(i) : nullptr);
  return contents;
}

/// Adds a digest of what the drives hold, by which two runs can be compared.
inline void report_contents(const std::deque<models::SparseStore>& contents, Result& result) {
  std::uint64_t digest = 0;
  for (const models::SparseStore& store : contents) digest = mix(digest + kGolden) + store.digest();
  result.set("checks.contents_digest", fmt::format("{:016x}", digest));
}

}  // namespace peerlane::sim
