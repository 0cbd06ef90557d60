#pragma once

#include <variant>

#include "models/nvme/queue_block.hpp"
#include "models/nvme/queue_engine.hpp"
#include "rtl/adapters/clocked.hpp"
#include "rtl/adapters/engine_pins.hpp"

namespace peerlane::rtl {

/// Puts a block in place of a controller's doorbells, arbitration, fetching, PRP walking and
/// posting. Its DMA leaves by the controller's port, and so by the drive's TLM socket.
class QueueEngine final : public Clocked, private models::QueueBlock, private models::DmaListener {
 public:
  /// `queues` has none yet.
  QueueEngine(const Site& site, models::QueueEngine& queues);

 private:
  using Pins = EngineBlock;

  struct Walk {
    Pins::Walk request{};
    WalkListener* listener = nullptr;  ///< Null while the tag is free.
    std::vector<models::PrpWalk::Piece> pieces;
    std::uint64_t found = 0;  ///< Bytes.
  };

  /// A DMA's tag has its purpose above the block's own tag.
  static constexpr unsigned kPurposeShift = 16;

  void create_cq(nvme::QueueId id, BusAddress base, std::uint32_t entries) override;
  void create_sq(nvme::QueueId id, BusAddress base, std::uint32_t entries, nvme::QueueId cq,
                 nvme::Priority priority) override;
  void delete_cq(nvme::QueueId id) override;
  void delete_sq(nvme::QueueId id) override;
  void ring(bool completion, nvme::QueueId id, std::uint32_t value) override;
  void complete(nvme::QueueId queue, nvme::CommandId cid, nvme::Status status,
                std::uint32_t dw0) override;
  void stop() override;
  [[nodiscard]] bool idle() const override;
  void walk(const nvme::Command& command, std::uint64_t bytes, WalkListener& listener) override;
  void dma_done(std::uint32_t tag, std::span<const std::byte> data, bool ok) override;

  void drive() override;
  void exchange() override;
  void configure();
  void manage(Pins::Action action, nvme::QueueId id, Pins::Admin admin = {});
  void start_walks();
  void read(models::Dma::Purpose purpose, const Pins::Read& request, std::uint32_t unit);
  void post(const Pins::Post& request);
  void execute(const Pins::Command& fetched);
  void add_page(const Pins::Page& page);
  void notice(const Pins::Notice& event);

  Pins& pins_;
  models::QueueEngine& queues_;
  bool stopped_ = true;  ///< What the block still does for queues that are gone is dropped.
  std::uint32_t accesses_ = 0;
  std::uint32_t executing_ = 0;
  Pins::Status status_{};

  /// Queue management and doorbells reach the block in the order in which they happened.
  std::deque<std::variant<Pins::Admin, Pins::Doorbell>> controls_;
  std::vector<Walk> walks_;  ///< By tag.
  std::vector<std::uint16_t> free_tags_;
  std::deque<Walk> untagged_;

  Source<Pins::Admin> admin_{pins_.admin};
  Source<Pins::Doorbell> doorbell_{pins_.doorbell};
  Source<Pins::Entry<64>> fetched_{pins_.fetched};
  Source<Pins::Entry<8>> list_{pins_.list};
  Source<Pins::Walk> walk_{pins_.walk};
  Source<Pins::Done> done_{pins_.done};
  Sink<Pins::Notice> notice_{pins_.notice, "notice"};
  Sink<Pins::Refusal> refusal_{pins_.refusal, "refusal"};
  Sink<Pins::Read> fetch_{pins_.fetch, "fetch"};
  Sink<Pins::Read> list_read_{pins_.list_read, "list_read"};
  Sink<Pins::Post> post_{pins_.post, "post"};
  Sink<Pins::Command> command_{pins_.command, "command"};
  Sink<Pins::Page> page_{pins_.page, "page"};
};

}  // namespace peerlane::rtl
