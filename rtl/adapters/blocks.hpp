#pragma once

#include <memory>
#include <string>
#include <vector>

#include "models/nvme/queue_engine.hpp"
#include "models/pcie/fabric.hpp"
#include "rtl/adapters/options.hpp"

namespace peerlane::rtl {

class Clocked;
struct Design;

/// The RTL blocks of one machine. They outlast its last event.
///
/// Each function throws InputError for what a block cannot do, and names it.
class Blocks {
 public:
  Blocks(models::Context& context, Options options);
  Blocks(const Blocks&) = delete;
  Blocks& operator=(const Blocks&) = delete;
  ~Blocks();

  /// The settings that the fabric needs, as a port sees single packets.
  static models::pcie::FabricConfig adapt(models::pcie::FabricConfig config,
                                          const Options& options);

  /// Each of these leaves the C++ model in place if the options name only the other role.
  void add_queue_engine(const std::string& drive, models::QueueEngine& queues);
  /// `outputs` are those of one switch, by port, once everything is plugged into it.
  void add_switch_ports(const std::string& name, const std::vector<models::pcie::Channel*>& outputs,
                        const models::pcie::FabricConfig& config);

  /// For the summary, such as "2 nvme_queue_engine and 4 pcie_switch_port".
  [[nodiscard]] std::string describe() const;
  /// Of all blocks together.
  [[nodiscard]] std::uint64_t cycles() const;

 private:
  struct Use {
    const Design* design = nullptr;  ///< Null where the C++ model stays.
    std::string file;
    unsigned count = 0;
  };

  models::Context& context_;
  Options options_;
  Use engine_;
  Use port_;
  std::vector<std::unique_ptr<Clocked>> adapters_;
};

}  // namespace peerlane::rtl
