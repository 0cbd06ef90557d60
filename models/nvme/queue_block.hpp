#pragma once

#include <span>

#include "models/nvme/prp_walk.hpp"

namespace peerlane::models {

/// Hardware that does a QueueEngine's work in its place, such as an RTL block. The QueueEngine then
/// keeps only what firmware would: which queues exist. The calls mean what they mean there.
class QueueBlock {
 public:
  class WalkListener {
   public:
    virtual ~WalkListener() = default;
    /// On success, `pieces` are the command's data, cut at each page's end.
    virtual void walked(nvme::Status status, std::span<const PrpWalk::Piece> pieces) = 0;
  };

  virtual ~QueueBlock() = default;

  virtual void create_cq(nvme::QueueId id, BusAddress base, std::uint32_t entries) = 0;
  virtual void create_sq(nvme::QueueId id, BusAddress base, std::uint32_t entries, nvme::QueueId cq,
                         nvme::Priority priority) = 0;
  virtual void delete_cq(nvme::QueueId id) = 0;
  /// Answered by QueueEngine::sq_deleted.
  virtual void delete_sq(nvme::QueueId id) = 0;
  virtual void ring(bool completion, nvme::QueueId id, std::uint32_t value) = 0;
  virtual void complete(nvme::QueueId queue, nvme::CommandId cid, nvme::Status status,
                        std::uint32_t dw0) = 0;
  virtual void stop() = 0;
  [[nodiscard]] virtual bool idle() const = 0;

  /// Does a PrpWalk's work. The listener is told later.
  virtual void walk(const nvme::Command& command, std::uint64_t bytes, WalkListener& listener) = 0;
};

}  // namespace peerlane::models
