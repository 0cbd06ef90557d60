#include "sim/backends/simulated_machine.hpp"

#include "drivers/errors.hpp"
#include "sim/backends/drive_contents.hpp"

namespace peerlane::sim {
namespace {

constexpr std::uint64_t kGpuPage = 64 * kKiB;
constexpr std::uint64_t kHostPage = 2 * kMiB;

}  // namespace

SimulatedMachine::SimulatedMachine(const RunOptions& options, const RigNeeds& needs)
    : config_(options.machine),
      cpu_(options.path != "gpu"),
      simulation_(options.seed),
      fabric_(context(), config_.pcie, config_.host.root),
      host_memory_(context(), watches_, fabric_.host(), config_.host.cpu.memory, kHostPage),
      contents_(make_contents(config_.ssds.size(), needs)) {
  for (const auto& [name, config] : config_.switches) fabric_.add_switch(name, config);
  const models::GpuConfig& gpu = config_.gpus.front().config;
  models::pcie::Endpoint& gpu_endpoint =
      fabric_.add_endpoint(config_.gpus.front().name, gpu.link, gpu.endpoint);
  gpu_memories_.emplace_back(context(), watches_, gpu_endpoint, gpu.processor.memory, kGpuPage);

  if (cpu_ && needs.cores > config_.host.cpu.multiprocessors) {
    throw InputError(fmt::format(
        "--threads is {}, which on a CPU path is cores; expected at most host.cores, {}",
        needs.cores, config_.host.cpu.multiprocessors));
  }
  const models::Processor::Site site{context(), watches_, cpu_ ? fabric_.host() : gpu_endpoint,
                                     host_memory_};
  processor_ = std::make_unique<models::Processor>(site, cpu_ ? config_.host.cpu : gpu.processor,
                                                   cpu_ ? needs.cores : 0);
  host_ = std::make_unique<models::ModelHost>(simulation_, watches_, *processor_,
                                              cpu_ ? host_memory_ : gpu_memories_.front(),
                                              host_memory_);

  for (const auto& [name, config] : config_.ssds) {
    models::pcie::Endpoint& endpoint = fabric_.add_endpoint(name, config.link, config.endpoint);
    const models::Drive& drive =
        drives_.emplace_back(simulation_, endpoint, config, contents_[drives_.size()]);
    functions_.emplace_back(*host_, fabric_.host(), name, drive.bar_address());
  }
}

SimulatedMachine::~SimulatedMachine() {
  simulation_.select();
}

std::vector<nvme::PciFunction*> SimulatedMachine::drives() {
  std::vector<nvme::PciFunction*> drives;
  for (models::ModelFunction& function : functions_) drives.push_back(&function);
  return drives;
}

void SimulatedMachine::begin_load() {
  usage_ = {};
  usage_.begin(context());
  load_began_ = context().now();
}

void SimulatedMachine::end_load(Result& result) {
  usage_.report(models::to_seconds(context().now() - load_began_), result);
}

void SimulatedMachine::report(Result& result) {
  report_violations(context(), result);
  report_contents(contents_, result);
}

std::unique_ptr<Rig> open_simulated_machine(const RunOptions& options, const RigNeeds& needs) {
  return std::make_unique<SimulatedMachine>(options, needs);
}

}  // namespace peerlane::sim
