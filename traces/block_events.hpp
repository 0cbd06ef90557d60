#pragma once

#include <array>
#include <cstdint>

#include "traces/rwbs.hpp"

namespace peerlane::traces {

/// The stages at which Linux's block layer logs a request, from the most useful to the least.
enum class BlockEvent : std::uint8_t { queue, dispatch, complete };

/// Takes one kind of event as the requests, since a log has each request once at every stage:
/// the kind that --events names, or else the most useful that occurs.
class BlockEvents {
 public:
  BlockEvents(const ReadOptions& options, Collector& collector);

  /// Counts an event, and says whether it is of a kind that `add` still needs.
  bool wants(BlockEvent event) {
    ++seen_[static_cast<int>(event)];
    return named_ ? event == chosen_ : event <= chosen_;
  }
  void add(const Input& input, BlockEvent event, const BlockAction& action, const Record& record);
  /// Says in a note which kind was taken.
  void finish();

 private:
  Collector& collector_;
  bool named_ = false;
  BlockEvent chosen_ = BlockEvent::complete;
  std::array<std::uint64_t, 3> seen_{};
  std::array<std::uint64_t, 3> empty_{};  ///< Those that ask for nothing that can be replayed.
};

}  // namespace peerlane::traces
