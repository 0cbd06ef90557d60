#pragma once

#include <cstdint>
#include <string>

#include "drivers/gpu/arithmetic.hpp"
#include "models/core/parameters.hpp"

namespace peerlane::models::pcie {

/// What holds for every link of a machine.
struct FabricConfig {
  std::uint64_t max_payload = 256;
  std::uint64_t credits = 32 * kKiB;
  std::uint32_t train = 16;
  double link_overhead = 0.08;
  Time link_latency = 40ns;
};

/// A part's place in the tree, and the link to its parent.
struct LinkConfig {
  std::string parent = "root";
  std::uint32_t generation = 4;
  std::uint32_t lanes = 16;
};

struct SwitchConfig {
  LinkConfig link;
  Time latency = 105ns;
};

/// How a device issues reads and answers requests.
struct EndpointConfig {
  std::uint64_t max_read_request = 512;
  std::uint32_t tags = 256;
  Time read_latency = 200ns;
  Time write_latency = 100ns;
};

/// The root complex, and the host's memory behind it.
struct RootConfig {
  Time latency = 100ns;
  Rate memory_bandwidth{200e9};
  EndpointConfig endpoint{.read_latency = 150ns, .write_latency = 50ns};
};

void declare(Parameters& parameters, FabricConfig& config);
void declare(Parameters& parameters, RootConfig& config);
void declare(Parameters& parameters, LinkConfig& config);
void declare(Parameters& parameters, SwitchConfig& config);
void declare(Parameters& parameters, EndpointConfig& config);

/// What one direction of a link has left for packets, their headers included.
Rate packet_rate(const FabricConfig& fabric, const LinkConfig& link);

}  // namespace peerlane::models::pcie
