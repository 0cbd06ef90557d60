#include "models/pcie/fabric.hpp"

#include <bit>
#include <stdexcept>

namespace peerlane::models::pcie {

Fabric::Fabric(Context& context, const FabricConfig& config, const RootConfig& root)
    : context_(context), config_(config) {
  nodes_.push_back({.name = "root", .latency = root.latency, .outputs = {nullptr}});
  const std::size_t node = attach({.name = "host"}, root.memory_bandwidth, {});
  endpoints_.emplace_back(*this, node, "host", root.endpoint);
  context.meters.add("host", "memory, writing", nodes_[node].down->wire());
  context.meters.add("host", "memory, reading", nodes_[node].up->wire());
}

std::size_t Fabric::attach(Node node, Rate rate, Time link_latency) {
  Node& parent = nodes_[node.parent];
  node.up = &channels_.emplace_back(context_, rate, link_latency + parent.latency, config_.credits);
  node.down = &channels_.emplace_back(context_, rate, link_latency + node.latency, config_.credits);
  node.port = parent.outputs.size();
  node.outputs = {node.up};
  node.up->add_input();
  for (std::uint32_t port = 0; port < node.port; ++port) node.down->add_input();
  parent.outputs.push_back(node.down);
  for (Channel* output : parent.outputs) {
    if (output != nullptr) output->add_input();
  }
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

std::size_t Fabric::add_node(const std::string& name, Time latency, const LinkConfig& link) {
  std::size_t parent = 0;
  while (parent < nodes_.size() && nodes_[parent].name != link.parent) ++parent;
  if (parent == nodes_.size()) throw std::logic_error(name + " was added before its parent");
  const std::size_t index = attach({.name = name, .latency = latency, .parent = parent},
                                   packet_rate(config_, link), config_.link_latency);
  const Node& node = nodes_[index];
  context_.meters.add(name, "link, inbound", node.down->wire());
  context_.meters.add(name, "link, outbound", node.up->wire());
  context_.meters.add(name, "wire_bytes_in", node.down->wire_bytes());
  context_.meters.add(name, "wire_bytes_out", node.up->wire_bytes());
  return index;
}

void Fabric::add_switch(const std::string& name, const SwitchConfig& config) {
  add_node(name, config.latency, config.link);
}

Endpoint& Fabric::add_endpoint(const std::string& name, const LinkConfig& link,
                               const EndpointConfig& config) {
  return endpoints_.emplace_back(*this, add_node(name, {}, link), name, config);
}

BusAddress Fabric::add_window(std::uint64_t size, Endpoint& owner) {
  // Every address needs more than 32 bits, so that one cut short hits nothing.
  size = std::bit_ceil(size);
  const std::uint64_t start = align_up(windows_.empty() ? 4 * kGiB : windows_.back().end, size);
  windows_.push_back({start, start + size, &owner});
  return BusAddress{start};
}

Endpoint& Fabric::owner_of(BusAddress address) {
  const auto window = std::partition_point(
      windows_.begin(), windows_.end(), [&](const Window& one) { return one.end <= raw(address); });
  return window != windows_.end() && window->start <= raw(address) ? *window->owner : host();
}

std::vector<Hop> Fabric::route(std::size_t from, std::size_t to) const {
  // Both ends climb until they meet. A packet for its own sender turns round at the parent.
  std::vector<std::size_t> ascent{from};
  std::vector<std::size_t> descent{to};
  while (nodes_[ascent.back()].parent != nodes_[descent.back()].parent) {
    auto& deeper = nodes_[ascent.back()].parent > nodes_[descent.back()].parent ? ascent : descent;
    deeper.push_back(nodes_[deeper.back()].parent);
  }
  std::vector<Hop> hops;
  std::uint32_t input = 0;
  for (const std::size_t node : ascent) {
    hops.push_back({nodes_[node].up, input});
    input = nodes_[node].port;
  }
  for (auto node = descent.rbegin(); node != descent.rend(); ++node) {
    hops.push_back({nodes_[*node].down, input});
    input = 0;
  }
  hops.push_back({nullptr, 0});
  return hops;
}

}  // namespace peerlane::models::pcie
