#include "models/pcie/iommu.hpp"

namespace peerlane::models::pcie {

Iommu::Iommu(Context& context, const IommuConfig& config, const std::string& name)
    : config_(config) {
  context.meters.add(name, "IOMMU", walker_);
  context.meters.add(name, "iotlb_hits", hits_);
  context.meters.add(name, "iotlb_misses", misses_);
}

Time Iommu::translate(BusAddress address, std::uint32_t bytes, bool write, Time time) {
  Time ready = time;
  const std::uint64_t last = (raw(address) + bytes - 1) / config_.page;
  for (std::uint64_t page = raw(address) / config_.page; page <= last; ++page) {
    if (const auto found = by_page_.find(page); found != by_page_.end()) {
      ++hits_;
      entries_.splice(entries_.begin(), entries_, found->second);
    } else {
      ++misses_;
      if (entries_.size() == config_.entries) {
        by_page_.erase(entries_.back().page);
        entries_.pop_back();
      }
      const Time turn = (write ? config_.write_misses : config_.read_misses).time_for(1);
      entries_.push_front({page, walker_.reserve(time, turn) - turn + config_.miss_latency});
      by_page_[page] = entries_.begin();
    }
    ready = std::max(ready, entries_.front().ready);
  }
  return ready;
}

}  // namespace peerlane::models::pcie
