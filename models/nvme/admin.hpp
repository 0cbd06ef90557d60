#pragma once

#include "models/nvme/executor.hpp"

namespace peerlane::models {

/// Carries out admin commands. They take no time but that of their DMA.
class Admin {
 public:
  static constexpr std::uint32_t kVersion = 0x00010400;  ///< 1.4.

  Admin(std::string serial, const ControllerConfig& config, const Media& media, QueueEngine& queues,
        Executor& executor)
      : serial_(std::move(serial)),
        config_(config),
        media_(media),
        queues_(queues),
        executor_(executor) {}

  void execute(const nvme::Command& command);

 private:
  void finish(const nvme::Command& command, nvme::Status status, std::uint32_t dw0 = 0);
  void identify(const nvme::Command& command);
  void features(const nvme::Command& command);
  [[nodiscard]] nvme::Status check_new_queue(const nvme::Command& command, bool exists) const;
  void create_cq(const nvme::Command& command);
  void create_sq(const nvme::Command& command);
  void delete_cq(const nvme::Command& command);
  void delete_sq(const nvme::Command& command);

  std::string serial_;
  const ControllerConfig& config_;
  const Media& media_;
  QueueEngine& queues_;
  Executor& executor_;
};

}  // namespace peerlane::models
