#include "models/nvme/controller_memory.hpp"

#include <bit>

#include "drivers/gpu/pages.hpp"
#include "drivers/nvme/registers.hpp"

namespace peerlane::models {

ControllerMemory::ControllerMemory(Context& context, const ControllerConfig& config,
                                   std::uint64_t registers, DmaPort& bus)
    : events_(context.events), latency_(config.memory_latency), bus_(bus) {
  cmb_.size = align_up(config.cmb_size, nvme::kPageSize);
  cmb_.offset = align_up(registers, nvme::kPageSize);
  pmr_.size = config.pmr_size == 0 ? 0 : std::bit_ceil(align_up(config.pmr_size, nvme::kPageSize));
  pmr_.offset = std::max(std::bit_ceil(cmb_.offset + cmb_.size), pmr_.size);
  if (pmr_.size != 0) pmr_.data = gpu::reserve_pages(pmr_.size);
  reset();
}

void ControllerMemory::reset() {
  if (cmb_.size != 0) cmb_.data = gpu::reserve_pages(cmb_.size);
}

std::byte* ControllerMemory::in_window(std::uint64_t offset, std::uint64_t bytes) const {
  if (offset < pmr_.offset) return cmb_.at(offset - cmb_.offset, bytes);
  return pmr_enabled_ ? pmr_.at(offset - pmr_.offset, bytes) : nullptr;
}

std::optional<std::uint32_t> ControllerMemory::read_register(std::uint64_t offset) const {
  using namespace nvme;
  const bool shown = cmb_.size != 0 && msc::kCre.of(cmb_.control) != 0;
  switch (offset) {
    case reg::kCmbloc:
      return shown ? cmbloc::kOfst(cmb_.offset / kPageSize) : 0;
    case reg::kCmbsz:
      return shown ? cmbsz::kEveryUse | cmbsz::kSz(cmb_.size / kPageSize) : 0;
    case reg::kCmbmsc:
    case reg::kCmbmsc + 4:
      return cmb_.control >> 8 * (offset - reg::kCmbmsc);
    case reg::kPmrcap:
      return pmr_.size == 0 ? 0 : pmr::kCapabilities;
    case reg::kPmrctl:
      return pmr::kEn(pmr_enabled_ ? 1 : 0);
    case reg::kPmrsts:
      return pmr::kNrdy(pmr_enabled_ ? 0 : 1);
    case reg::kPmrmsc:
    case reg::kPmrmsc + 4:
      return pmr_.control >> 8 * (offset - reg::kPmrmsc);
    default:
      return std::nullopt;
  }
}

bool ControllerMemory::write_register(std::uint64_t offset, std::uint32_t value) {
  const auto control = [&](Region& region, std::uint64_t first) {
    if (region.size == 0 || (offset != first && offset != first + 4)) return false;
    const unsigned shift = 8 * (offset - first);
    region.control = (region.control & ~(0xffffffffULL << shift)) | std::uint64_t{value} << shift;
    return true;
  };
  if (offset == nvme::reg::kPmrctl && pmr_.size != 0) {
    pmr_enabled_ = nvme::pmr::kEn.of(value) != 0;
    return true;
  }
  return control(cmb_, nvme::reg::kCmbmsc) || control(pmr_, nvme::reg::kPmrmsc);
}

std::byte* ControllerMemory::local(const Dma& dma) const {
  for (const Region* region : {&cmb_, &pmr_}) {
    if (nvme::msc::kCmse.of(region->control) == 0 || (region == &pmr_ && !pmr_enabled_)) continue;
    const std::uint64_t base = align_down(region->control, nvme::kPageSize);
    if (std::byte* memory = region->at(raw(dma.address) - base, dma.bytes)) return memory;
  }
  return nullptr;
}

void ControllerMemory::begin(const Dma& dma, std::byte* memory) {
  events_.at<&ControllerMemory::end>(events_.now() + latency_, *this,
                                     accesses_.take() = {dma, memory});
}

void ControllerMemory::end(Access& access) {
  access.dma.listener->dma_done(access.dma.tag, {access.memory, access.dma.bytes}, true);
  accesses_.give_back(access);
}

void ControllerMemory::read(const Dma& dma) {
  if (std::byte* memory = local(dma)) return begin(dma, memory);
  bus_.read(dma);
}

std::span<std::byte> ControllerMemory::prepare_write(const Dma& dma) {
  std::byte* memory = local(dma);
  writing_locally_ = memory != nullptr;
  if (!writing_locally_) return bus_.prepare_write(dma);
  begin(dma, memory);
  return {memory, dma.bytes};
}

void ControllerMemory::send() {
  if (!writing_locally_) bus_.send();
}

}  // namespace peerlane::models
