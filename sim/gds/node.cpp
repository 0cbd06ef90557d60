#include "sim/gds/node.hpp"

#include <bit>

#include "sim/gds/nvme_driver.hpp"

namespace peerlane::gds {

Frames::Lease::Lease(Frames& frames, std::uint64_t bytes)
    : pool_(frames.by_size_[std::bit_ceil(std::max<std::uint64_t>(bytes, nvme::kPageSize))]),
      frame_(pool_.take()) {
  if (frame_.memory.bytes == nullptr) {
    const std::uint64_t size = std::bit_ceil(std::max<std::uint64_t>(bytes, nvme::kPageSize));
    frame_.memory = {frames.memory_.allocate(size), size};
    frame_.mapping = frames.memory_.map(frame_.memory);
  }
  span = {frame_.memory.bytes.get(), &frame_.mapping, 0, bytes};
}

Node::Gpu::Gpu(Node& node, const sim::Named<models::GpuConfig>& named)
    : endpoint(node.fabric_.add_endpoint(named.name, named.config.link, named.config.endpoint)),
      memory(node.simulation_.context(), node.watches_, endpoint, named.config.processor.memory,
             64 * kKiB),
      frames(memory),
      pool(node.simulation_.context().events,
           std::max<std::uint64_t>(node.config_.cufile.pool / node.config_.cufile.piece, 1)) {
  node.simulation_.context().meters.add(named.name, "relay to other GPUs", relay);
}

Node::Node(models::Simulation& simulation, const sim::RunOptions& options,
           std::deque<models::SparseStore>& contents, models::net::Store* store)
    : simulation_(simulation),
      config_(options.machine),
      store_(store),
      fabric_(simulation.context(), rtl::Blocks::adapt(config_.pcie, options.rtl),
              config_.host.root),
      host_memory_(simulation.context(), watches_, cpu(), config_.host.cpu.memory, 2 * kMiB),
      host_frames_(host_memory_),
      cores_(simulation.context(), "host", "cores", config_.host.cpu.multiprocessors),
      page_cache_(std::min(config_.kernel.page_cache, config_.host.cpu.memory)) {
  for (const auto& [name, part] : config_.switches) fabric_.add_switch(name, part);
  for (const auto& gpu : config_.gpus) {
    gpus_.emplace_back(*this, gpu);
    std::vector<Reach>& reach = reach_.emplace_back();
    for (const auto& ssd : config_.ssds)
      reach.push_back(
          find_reach(gpu.config.link, store != nullptr ? config_.nic.link : ssd.config.link));
  }
  processor_ = std::make_unique<models::Processor>(
      models::Processor::Site{simulation.context(), watches_, cpu(), host_memory_},
      config_.host.cpu, 1);
  host_ = std::make_unique<models::ModelHost>(simulation, watches_, *processor_, host_memory_,
                                              host_memory_);
  if (store != nullptr) {
    devices_ = store->connect(fabric_.add_endpoint("nic", config_.nic.link, config_.nic.endpoint));
  } else {
    for (const auto& [name, ssd] : config_.ssds) {
      const models::Drive& drive =
          drives_.emplace_back(simulation, fabric_.add_endpoint(name, ssd.link, ssd.endpoint), ssd,
                               contents[drives_.size()]);
      functions_.emplace_back(*this, name, drive.bar_address());
    }
  }
  rtl_ = add_rtl_blocks(options, simulation.context(), fabric_, drives_);
  for (Function& function : functions_) {
    devices_.push_back(std::make_unique<NvmeDriver>(
        NvmeDriver::Site{simulation.context().events, watches_, cpu(), *host_}, function));
  }
}

models::Media& Node::media(std::size_t drive) const {
  return store_ != nullptr ? store_->media(drive) : drives_[drive].controller().media();
}

Reach Node::find_reach(const models::pcie::LinkConfig& first,
                       const models::pcie::LinkConfig& second) const {
  // The topmost switch above a part, and what that hangs from.
  const auto top_of = [&](const models::pcie::LinkConfig& link) {
    std::pair<std::string, std::string> top{"", link.parent};
    for (std::size_t i = config_.switches.size(); i-- > 0;) {
      const auto& [name, part] = config_.switches[i];
      if (name == top.second) top = {name, part.link.parent};
    }
    return top;
  };
  const auto mine = top_of(first), theirs = top_of(second);
  if (mine.second != theirs.second) return Reach::other_socket;
  return !mine.first.empty() && mine == theirs ? Reach::same_switch : Reach::same_socket;
}

}  // namespace peerlane::gds
