#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace peerlane::models {

/// The host, a part of a drive, or a thread.
using Agent = std::uint32_t;
/// A stretch of one agent's accesses. All agents draw theirs from one counter.
using Epoch = std::uint32_t;

/// A vector clock: for each agent, the latest epoch that is ordered before some point.
class Clock {
 public:
  [[nodiscard]] Epoch of(Agent agent) const { return agent < epochs_.size() ? epochs_[agent] : 0; }

  void raise(Agent agent, Epoch epoch) {
    if (agent >= epochs_.size()) epochs_.resize(agent + 1);
    epochs_[agent] = std::max(epochs_[agent], epoch);
  }

  void join(const Clock& other) {
    if (other.epochs_.size() > epochs_.size()) epochs_.resize(other.epochs_.size());
    for (std::size_t i = 0; i < other.epochs_.size(); ++i)
      epochs_[i] = std::max(epochs_[i], other.epochs_[i]);
  }

  void clear() { epochs_.clear(); }

 private:
  std::vector<Epoch> epochs_;
};

}  // namespace peerlane::models
