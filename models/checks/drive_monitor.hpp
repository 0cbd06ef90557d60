#pragma once

#include <vector>

#include "models/checks/drive_rule.hpp"
#include "models/checks/journal.hpp"
#include "models/core/context.hpp"
#include "models/nvme/config.hpp"

namespace peerlane::models {

class RingRules;

/// Checks the rules of queues, commands and completions from a controller's traffic alone. It
/// shares no state with the controller, so it judges that as well as the code that drives it.
class DriveMonitor : public DriveTap {
 public:
  struct Site {
    Context& context;
    Journal& journal;
    RingRules* rings;  ///< Null without ordering checks.
    NvmeController& controller;
    std::string name;
    const ControllerConfig& config;
    DmaPort& port;
  };

  explicit DriveMonitor(const Site& site);

  /// Tells it where the drive sits.
  void plug(pcie::Endpoint& endpoint, std::uint32_t lanes) {
    endpoint_ = &endpoint;
    lanes_ = lanes;
  }
  /// A kernel has issued a store to the register at `offset`, which has yet to arrive.
  void store_issued(Thread& thread, const Origin& origin, std::uint64_t offset,
                    std::uint32_t value);
  /// Blames the ringer of the doorbell that the controller is handling at this instant, if any.
  bool explain(Violation& violation) const;
  [[nodiscard]] const Site& site() const { return site_; }

  std::uint32_t register_read(std::uint64_t offset, std::uint32_t value) override;
  bool register_write(std::uint64_t offset, std::uint32_t value) override;
  bool admits(nvme::QueueId queue, const nvme::Command& command) override;
  void stopped() override;
  void read(const Dma& dma) override;
  std::span<std::byte> prepare_write(const Dma& dma) override;
  void send() override;

 protected:
  [[nodiscard]] std::uint32_t index() const { return index_; }
  [[nodiscard]] pcie::Endpoint* endpoint() const { return endpoint_; }
  [[nodiscard]] std::uint32_t lanes() const { return lanes_; }
  [[nodiscard]] bool in_admin_queue(BusAddress address) const;
  /// Checks a completion on its way out.
  void posted(const Dma& dma, std::span<const std::byte> data);

 private:
  struct Queue {
    // The submission queue of this id.
    std::uint32_t sq_entries = 0;
    std::uint32_t sq_cq = 0;
    std::uint32_t sq_tail = 0;
    std::uint32_t sq_head = 0;         ///< As the latest completion gave it.
    std::vector<std::uint8_t> copies;  ///< Commands in flight, by id.
    std::array<Origin, 2> ringer;      ///< Of each of its two doorbells.
    // The completion queue of this id.
    BusAddress cq_base{};
    std::uint32_t cq_entries = 0;
    std::uint32_t cq_head = 0;
    std::uint32_t cq_tail = 0;
    bool cq_phase = true;
  };

  Queue& queue_of(std::uint32_t id) {
    if (id >= queues_.size()) queues_.resize(id + 1);
    return queues_[id];
  }
  void report(const char* rule, std::uint32_t queue, const Origin* origin, const std::string& what);
  void create_sq(std::uint32_t id, BusAddress base, std::uint32_t entries, std::uint32_t cq);
  void create_cq(std::uint32_t id, BusAddress base, std::uint32_t entries);
  void check_slot(const Dma& dma, const nvme::Completion& completion);
  void follow_admin(nvme::CommandId cid, nvme::Status status);
  void report_late(const Dma& dma);

  Site site_;
  std::uint32_t index_;
  DriveRule::Site rule_site_;
  std::vector<std::unique_ptr<DriveRule>> rules_;
  pcie::Endpoint* endpoint_ = nullptr;
  std::uint32_t lanes_ = 0;
  std::vector<Queue> queues_;
  std::vector<nvme::Command> admin_;         ///< In flight.
  std::array<std::uint32_t, 14> written_{};  ///< The registers below the doorbells.
  bool enabled_ = false;
  bool seen_stopped_ = false;  ///< The host has seen CSTS.RDY clear, and has not enabled it since.
  Time rung_at_ = kNever;
  std::uint32_t rung_ = 0;  ///< The doorbell's number.
  Dma writing_{};           ///< Only its purpose and its address.
  std::span<std::byte> writing_data_;
};

}  // namespace peerlane::models
