#include "sim/backends/pmem.hpp"

#include "drivers/errors.hpp"
#include "drivers/pmem/mapped_file.hpp"
#include "models/pmem/pmem.hpp"
#include "sim/backends/simulated_machine.hpp"

namespace peerlane::sim {
namespace {

class ModelMapping : public pmem::Mapping {
 public:
  ModelMapping(SimulatedMachine& machine, const models::PmemConfig& config)
      : window_(machine.host().allocate(models::Pmem::kWindowBytes, gpu::Location::host)),
        mapped_(machine.drives().front()->map(window_)),
        model_(std::make_shared<models::Pmem>(machine.context(), config, mapped_.pages.front())) {
    // Events and meters refer to the model, so this meter keeps it for as long as they last.
    machine.context().meters.add({models::Meters::Kind::counter, "pmem", "media_write_bytes",
                                  [model = model_](models::Time) {
                                    return static_cast<double>(model->media_write_bytes());
                                  }});
  }

  [[nodiscard]] pmem::Region region() override {
    return {model_.get(), model_->config().capacity()};
  }
  void read(std::uint64_t offset, std::span<std::byte> data) override {
    pmem::require_within(region(), offset, data.size());
    model_->peek(offset, data);
  }
  void write(std::uint64_t offset, std::span<const std::byte> data) override {
    pmem::require_within(region(), offset, data.size());
    model_->poke(offset, data);
  }

 private:
  gpu::Memory window_;
  nvme::DmaMapping mapped_;
  std::shared_ptr<models::Pmem> model_;
};

}  // namespace

std::unique_ptr<pmem::Mapping> open_pmem(Rig& rig, const RunOptions& options) {
  const models::PmemConfig& config = options.machine.pmem;
  if (auto* machine = dynamic_cast<SimulatedMachine*>(&rig))
    return std::make_unique<ModelMapping>(*machine, config);
  if (config.device.empty()) {
    throw InputError("--backend " + options.backend +
                     " maps real persistent memory; name a DAX device or a file with --set "
                     "pmem.device=PATH");
  }
  return std::make_unique<pmem::MappedFile>(config.device, !rig.traits().cpu);
}

}  // namespace peerlane::sim
