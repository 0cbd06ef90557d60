// A store to a doorbell can pass neither the one before it nor its queue's creation.

#include <fmt/core.h>

#include "models/checks/order_view.hpp"

namespace peerlane::models {
namespace {

class DoorbellRule : public Rule {
 public:
  explicit DoorbellRule(OrderView& view) : view_(view) {
    view.rung.listen<&DoorbellRule::rung>(*this);
  }

 private:
  struct Store {
    Origin ringer;
    const ThreadOrder* thread = nullptr;
    Agent agent = 0;
    Epoch epoch = 0;
  };

  void rung(const OrderView::Ringing& ringing, const OrderView::Ring& ring) {
    const ThreadOrder& thread = ringing.thread;
    if (ring.memory != nullptr &&
        !view_.ordering.ordered(Ordering::kHost, ring.created, thread.clock)) {
      view_.report(
          "doorbell.order", ringing.origin,
          fmt::format("nothing orders this doorbell of queue {} after the queue's creation",
                      ringing.queue),
          ringing.drive, ringing.queue);
    }
    Store& last = stores_[{ringing.drive, ringing.doorbell}];
    if (last.thread != nullptr && last.agent != thread.agent) {
      // A thread that has ended has nothing left in flight.
      const bool fenced = view_.config.profile != ChecksConfig::Profile::strict ||
                          last.thread->agent != last.agent ||
                          view_.ordering.ordered(last.agent, last.epoch,
                                                 last.thread->released_at(gpu::Scope::system));
      view_.journal.reach("path.doorbell_handed_over");
      if (!fenced || !view_.ordering.ordered(last.agent, last.epoch, thread.clock)) {
        view_.report("doorbell.order", ringing.origin,
                     fmt::format("this doorbell of queue {} may pass the one by {}, {}",
                                 ringing.queue, last.ringer.text(),
                                 fenced ? "which is not ordered before it"
                                        : "which no system-scope fence followed"),
                     ringing.drive, ringing.queue);
      }
    }
    last = {ringing.origin, &thread, thread.agent, thread.epoch};
  }

  const OrderView& view_;
  /// The latest, by drive and doorbell. It outlasts a reset.
  std::map<std::pair<std::uint32_t, std::uint32_t>, Store> stores_;
};

}  // namespace

std::unique_ptr<Rule> make_doorbell_rule(OrderView& view) {
  return std::make_unique<DoorbellRule>(view);
}

}  // namespace peerlane::models
