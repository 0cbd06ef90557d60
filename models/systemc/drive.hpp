#pragma once

#include <memory>

#include "models/nvme/controller.hpp"
#include "models/pcie/endpoint.hpp"
#include "models/systemc/simulation.hpp"

namespace peerlane::models {

/// An NVMe controller as a SystemC module, plugged into the fabric through a TlmEndpoint.
class Drive {
 public:
  /// The endpoint gives the drive its name. `config` and `contents` outlast the drive.
  Drive(Simulation& simulation, pcie::Endpoint& endpoint, const DriveConfig& config,
        SparseStore& contents);
  Drive(const Drive&) = delete;
  Drive& operator=(const Drive&) = delete;
  ~Drive();

  [[nodiscard]] NvmeController& controller() const;
  [[nodiscard]] BusAddress bar_address() const;

 private:
  class Module;
  std::unique_ptr<Module> module_;
};

}  // namespace peerlane::models
