#pragma once

#include <memory>
#include <string>

#include "drivers/gpu/arithmetic.hpp"
#include "models/core/parameters.hpp"
#include "models/pcie/config.hpp"

namespace peerlane::models {

class MediaConfig;

struct ControllerConfig {
  std::string model = "Peerlane NVMe drive";
  std::uint64_t capacity = 1'600'321'314'816;
  std::uint64_t block_size = 512;
  std::uint64_t max_transfer = 128 * kKiB;
  std::uint32_t max_queues = 135;
  std::uint32_t max_queue_entries = 4096;
  std::uint32_t doorbell_stride = 0;
  std::uint32_t max_commands = 256;
  std::uint32_t fetch_burst = 16;
  std::uint64_t data_window = 32 * kKiB;
  Time command_time = 200ns;
  Time ready_time = 50us;
  std::uint32_t namespaces = 1;
  bool weighted_arbitration = false;
  bool sgl = false;
  bool relaxed_ordering = false;
  std::uint64_t cmb_size = 0;
  std::uint64_t pmr_size = 0;
  Time memory_latency = 100ns;

  /// The namespaces have equal shares of the capacity, in the order of their ids.
  [[nodiscard]] std::uint64_t namespace_blocks() const {
    return capacity / block_size / namespaces;
  }
  [[nodiscard]] bool has_namespace(std::uint32_t nsid) const { return nsid - 1 < namespaces; }
};

struct DriveConfig {
  pcie::LinkConfig link{.lanes = 4};
  pcie::EndpointConfig endpoint;
  ControllerConfig controller;
  std::shared_ptr<MediaConfig> media;
};

/// `config.media` is already chosen.
void declare(Parameters& parameters, DriveConfig& config);

}  // namespace peerlane::models
