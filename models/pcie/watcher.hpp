#pragma once

#include "models/core/time.hpp"

namespace peerlane::models::pcie {

class Channel;
class Endpoint;
struct Train;

/// Sees every train of a fabric. A train keeps its address from `left` to `arrived`, but the copies
/// of a multicast write never leave an endpoint.
class Watcher {
 public:
  virtual ~Watcher() = default;

  virtual void left(const Endpoint& source, const Train& train) = 0;
  /// The train takes its credits at `turn`, which is not past, and is on the channel's wire until
  /// `end`. Its `from` is still the channel before.
  virtual void sent(const Channel& channel, const Train& train, Time turn, Time end) = 0;
  /// The train takes effect.
  virtual void arrived(const Train& train) = 0;
};

}  // namespace peerlane::models::pcie
