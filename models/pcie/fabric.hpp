#pragma once

#include <deque>
#include <string>
#include <vector>

#include "models/pcie/endpoint.hpp"

namespace peerlane::models::pcie {

/// A PCIe tree, routed by address.
///
/// It leaves out configuration space, interrupts, link training and replay, power states, virtual
/// channels and relaxed ordering. Credits count bytes on the wire, not headers and data apart.
class Fabric {
 public:
  Fabric(Context& context, const FabricConfig& config, const RootConfig& root);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  [[nodiscard]] const FabricConfig& config() const { return config_; }
  /// The CPUs and their memory. It gets every address that nobody has claimed.
  [[nodiscard]] Endpoint& host() { return endpoints_.front(); }

  /// The parent must be "root" or a switch that was added earlier.
  void add_switch(const std::string& name, const SwitchConfig& config);
  Endpoint& add_endpoint(const std::string& name, const LinkConfig& link,
                         const EndpointConfig& config);

 private:
  friend class Endpoint;

  struct Node {
    std::string name;
    Time latency{};  ///< Of forwarding.
    std::size_t parent = 0;
    std::uint32_t port = 0;  ///< On the parent. Port 0 of every node faces its own parent.
    Channel* up = nullptr;
    Channel* down = nullptr;
    std::vector<Channel*> outputs;  ///< By port. Each has an input for every port.
  };
  struct Window {
    std::uint64_t start;
    std::uint64_t end;
    Endpoint* owner;
  };

  std::size_t add_node(const std::string& name, Time latency, const LinkConfig& link);
  std::size_t attach(Node node, Rate rate, Time link_latency);
  BusAddress add_window(std::uint64_t size, Endpoint& owner);
  Endpoint& owner_of(BusAddress address);
  [[nodiscard]] std::vector<Hop> route(std::size_t from, std::size_t to) const;
  Pool<Train>& trains() { return trains_; }

  Context& context_;
  FabricConfig config_;
  std::vector<Node> nodes_;  ///< The root complex first, and parents before their children.
  std::deque<Channel> channels_;
  std::deque<Endpoint> endpoints_;
  std::vector<Window> windows_;  ///< In ascending order.
  Pool<Train> trains_;
};

}  // namespace peerlane::models::pcie
