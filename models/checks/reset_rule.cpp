// A controller that has shown itself stopped begins no DMA until it is enabled again.

#include <fmt/core.h>

#include "drivers/nvme/registers.hpp"
#include "models/checks/drive_view.hpp"

namespace peerlane::models {
namespace {

class ResetRule : public Rule {
 public:
  explicit ResetRule(DriveView& view) : view_(view) {
    view.register_read.listen<&ResetRule::register_read>(*this);
    view.started.listen<&ResetRule::allow_dma>(*this);
  }

 private:
  void register_read(std::uint64_t offset, std::uint32_t value) {
    if (offset != nvme::reg::kCsts || view_.enabled) return;
    allow_dma();
    if (nvme::csts::kRdy.of(value) != 0) return;
    view_.dma_read.listen<&ResetRule::complain>(*this);
    view_.dma_write.listen<&ResetRule::complain>(*this);
  }

  void allow_dma() {
    view_.dma_read.leave(*this);
    view_.dma_write.leave(*this);
  }

  void complain(const Dma& dma) const {
    view_.report("dma.after_reset", Journal::kAny, nullptr,
                 fmt::format("it began DMA at bus address {:#x} after it had shown itself stopped",
                             raw(dma.address)));
  }

  DriveView& view_;
};

}  // namespace

std::unique_ptr<Rule> make_reset_rule(DriveView& view) {
  return std::make_unique<ResetRule>(view);
}

}  // namespace peerlane::models
