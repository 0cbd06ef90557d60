#pragma once

#include "drivers/hw/function.hpp"

namespace peerlane::hw {

/// An address space in the IOMMU. Drives that share one pin each buffer once, and drives of one
/// IOMMU group have to.
class VfioContainer;
/// Throws MissingError without VFIO.
std::shared_ptr<VfioContainer> make_vfio_container();

/// A drive that vfio-pci holds. It reaches only this process's own memory.
class VfioFunction : public MappedFunction {
 public:
  /// Throws MissingError when the drive cannot be opened.
  VfioFunction(const std::string& address, const std::string& iommu_group,
               std::shared_ptr<VfioContainer> container, Initiator& initiator);

  [[nodiscard]] std::uint64_t dma_page_size(gpu::Location location) const override;
  nvme::DmaMapping map(const gpu::Memory& memory) override;

 private:
  std::shared_ptr<VfioContainer> container_;
  Descriptor device_;
};

}  // namespace peerlane::hw
