#pragma once

#include "drivers/hw/function.hpp"

namespace peerlane::hw {

/// A drive that the peerlane kernel module holds. It reaches host memory and exported device
/// memory. The end of any mapping disables the controller.
class ModuleFunction : public MappedFunction {
 public:
  /// Throws MissingError when the drive cannot be opened.
  ModuleFunction(const std::string& address, Initiator& initiator);

  [[nodiscard]] std::uint64_t dma_page_size(gpu::Location location) const override;
  nvme::DmaMapping map(const gpu::Memory& memory) override;

 private:
  std::shared_ptr<Descriptor> device_;
};

}  // namespace peerlane::hw
