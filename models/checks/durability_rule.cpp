// A write is durable only with FUA, or after a Flush that is ordered after its completion.

#include <fmt/core.h>

#include "models/checks/order_view.hpp"

namespace peerlane::models {
namespace {

class DurabilityRule : public Rule {
 public:
  explicit DurabilityRule(OrderView& view) : view_(view) {
    view.completed.listen<&DurabilityRule::completed>(*this);
    view.claimed_durable.listen<&DurabilityRule::claimed>(*this);
  }

 private:
  struct Unflushed {
    std::uint64_t lba;
    std::uint64_t blocks;
    Epoch completed;
  };

  void completed(std::uint32_t drive, std::uint32_t /*queue*/, const OrderView::Flight& flight,
                 nvme::Status status) {
    if (status != nvme::Status::success) return;
    std::vector<Unflushed>& unflushed = unflushed_[drive];
    const auto opcode = static_cast<nvme::IoOpcode>(flight.command.opc);
    if (opcode == nvme::IoOpcode::flush)
      std::erase_if(unflushed, [&](const Unflushed& one) { return one.completed <= flight.seen; });
    if (opcode != nvme::IoOpcode::write) return;
    const Unflushed write{static_cast<std::uint64_t>(flight.command.slba()),
                          flight.command.blocks(), view_.ordering.tick()};
    if ((flight.command.cdw12 & nvme::kForceUnitAccess) == 0) return unflushed.push_back(write);
    std::erase_if(unflushed, [&](const Unflushed& one) {
      return one.lba >= write.lba && one.lba + one.blocks <= write.lba + write.blocks;
    });
  }

  void claimed(const Origin& origin, std::uint32_t drive, std::uint64_t lba, std::uint64_t blocks) {
    view_.journal.reach("rule.durability");
    for (const Unflushed& write : unflushed_[drive]) {
      if (write.lba >= lba + blocks || lba >= write.lba + write.blocks) continue;
      return view_.report(
          "durability.unflushed", origin,
          fmt::format("the write of {} blocks at LBA {} of {} is taken for durable, but it "
                      "had no FUA, and no Flush that is ordered after its completion has ended",
                      write.blocks, write.lba, view_.journal.drive_name(drive)),
          drive);
    }
  }

  const OrderView& view_;
  std::map<std::uint32_t, std::vector<Unflushed>> unflushed_;  ///< By drive.
};

}  // namespace

std::unique_ptr<Rule> make_durability_rule(OrderView& view) {
  return std::make_unique<DurabilityRule>(view);
}

}  // namespace peerlane::models
