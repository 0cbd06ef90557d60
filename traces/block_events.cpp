#include "traces/block_events.hpp"

#include <fmt/core.h>

namespace peerlane::traces {
namespace {

struct BlockEventNames {
  std::string_view option;
  std::string_view letter;
  std::string_view noun;
};

constexpr std::array<BlockEventNames, 3> kBlockEventNames = {{
    {"queue", "q", "queue (Q) event"},
    {"dispatch", "d", "dispatch (D) event"},
    {"complete", "c", "completion (C) event"},
}};

}  // namespace

BlockEvents::BlockEvents(const ReadOptions& options, Collector& collector) : collector_(collector) {
  for (std::size_t i = 0; i < kBlockEventNames.size(); ++i) {
    const BlockEventNames& names = kBlockEventNames[i];
    if (is_word(options.events, names.option) || is_word(options.events, names.letter)) {
      named_ = true;
      chosen_ = static_cast<BlockEvent>(i);
    }
  }
  if (!named_ && !options.events.empty()) {
    throw TraceError(fmt::format("--events is {}, expected queue, dispatch or complete",
                                 excerpt(options.events)));
  }
}

void BlockEvents::add(const Input& input, BlockEvent event, const BlockAction& action,
                      const Record& record) {
  if (!action.operation && !action.flush_first) {
    ++empty_[static_cast<int>(event)];
    return;
  }
  if (event != chosen_) collector_.discard_requests();
  chosen_ = event;
  add_block_action(action, record, input, collector_);
}

void BlockEvents::finish() {
  const auto chosen = static_cast<std::size_t>(chosen_);
  const std::string_view noun = kBlockEventNames[chosen].noun;
  std::string others;
  for (std::size_t i = 0; i < seen_.size(); ++i) {
    if (i == chosen || seen_[i] == 0) continue;
    others += (others.empty() ? "" : " or ") + counted(seen_[i], kBlockEventNames[i].noun);
  }
  if (!named_ && seen_[chosen] == 0 && others.empty()) {
    return collector_.note("There is no queue, dispatch or completion event.");
  }
  collector_.note(fmt::format("The requests are the {}{}.",
                              counted(seen_[chosen] - empty_[chosen], noun),
                              others.empty() ? "" : "; --events takes the " + others + " instead"));
  if (empty_[chosen] > 0) {
    collector_.note(fmt::format("Left out {} with neither a range of sectors nor a flush.",
                                counted(empty_[chosen], noun)));
  }
}

}  // namespace peerlane::traces
