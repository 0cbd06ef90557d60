#include "models/nvme/admin.hpp"

#include <bit>

#include "drivers/nvme/identify.hpp"
#include "drivers/nvme/registers.hpp"

namespace peerlane::models {
namespace {

using nvme::AdminOpcode;
using nvme::Command;
using nvme::QueueId;
using nvme::Status;

QueueId queue_of(const Command& command) {
  return static_cast<QueueId>(command.cdw10 & 0xffff);
}
std::uint32_t entries_of(const Command& command) {
  return (command.cdw10 >> 16) + 1;
}

template <std::size_t Size>
void pad(std::array<char, Size>& field, std::string_view text) {
  field.fill(' ');
  text.copy(field.data(), Size);
}

}  // namespace

void Admin::execute(const Command& command) {
  if (command.flags != 0) return finish(command, Status::invalid_field);
  switch (static_cast<AdminOpcode>(command.opc)) {
    case AdminOpcode::identify:
      return identify(command);
    case AdminOpcode::set_features:
    case AdminOpcode::get_features:
      return features(command);
    case AdminOpcode::create_cq:
      return create_cq(command);
    case AdminOpcode::create_sq:
      return create_sq(command);
    case AdminOpcode::delete_cq:
      return delete_cq(command);
    case AdminOpcode::delete_sq:
      return delete_sq(command);
    // Bit 0 says that the command was not aborted, which a controller may always answer.
    case AdminOpcode::abort:
      return finish(command, Status::success, 1);
  }
  finish(command, Status::invalid_opcode);
}

void Admin::finish(const Command& command, Status status, std::uint32_t dw0) {
  queues_.complete(QueueId::admin, command.cid, status, dw0);
}

void Admin::identify(const Command& command) {
  const auto reply = [&](const auto& page) {
    executor_.reply(command, std::as_bytes(std::span(&page, 1)));
  };
  switch (static_cast<nvme::Cns>(command.cdw10 & 0xff)) {
    case nvme::Cns::controller: {
      nvme::IdentifyController page{};
      pad(page.sn, serial_);
      pad(page.mn, config_.model);
      pad(page.fr, "1");
      page.mdts = std::countr_zero(config_.max_transfer / nvme::kPageSize);
      page.ver = kVersion;
      page.sqes = nvme::kCommandShift << 4 | nvme::kCommandShift;
      page.cqes = nvme::kCompletionShift << 4 | nvme::kCompletionShift;
      page.nn = config_.namespaces;
      page.sgls = config_.sgl ? 1 : 0;
      page.oncs = nvme::IdentifyController::kDatasetManagement;
      // Bits 2:1 say that a Flush may name all namespaces.
      page.vwc = 0b110 | (media_.volatile_cache() ? 1 : 0);
      return reply(page);
    }
    case nvme::Cns::name_space: {
      if (!config_.has_namespace(command.nsid)) return finish(command, Status::invalid_namespace);
      nvme::IdentifyNamespace page{};
      page.nsze = page.ncap = page.nuse = config_.namespace_blocks();
      page.dlfeat = nvme::IdentifyNamespace::kReadsZeros;
      page.lbaf[0].lbads = std::countr_zero(config_.block_size);
      return reply(page);
    }
    case nvme::Cns::active_namespaces: {
      if (command.nsid >= nvme::kAllNamespaces - 1)
        return finish(command, Status::invalid_namespace);
      std::array<std::uint32_t, 1024> later{};
      for (std::uint32_t nsid = command.nsid + 1; nsid <= config_.namespaces; ++nsid)
        later[nsid - command.nsid - 1] = nsid;
      return reply(later);
    }
  }
  finish(command, Status::invalid_field);
}

void Admin::features(const Command& command) {
  if ((command.cdw10 & 0xff) == nvme::kFeatureArbitration) {
    if (static_cast<AdminOpcode>(command.opc) == AdminOpcode::get_features)
      return finish(command, Status::success, queues_.arbitration());
    queues_.set_arbitration(command.cdw11);
    return finish(command, Status::success);
  }
  if ((command.cdw10 & 0xff) != nvme::kFeatureNumberOfQueues)
    return finish(command, Status::invalid_field);
  if (static_cast<AdminOpcode>(command.opc) == AdminOpcode::set_features) {
    if (queues_.has_io_queues()) return finish(command, Status::command_sequence_error);
    if ((command.cdw11 & 0xffff) == 0xffff || command.cdw11 >> 16 == 0xffff)
      return finish(command, Status::invalid_field);
  }
  finish(command, Status::success, (config_.max_queues - 1) << 16 | (config_.max_queues - 1));
}

Status Admin::check_new_queue(const Command& command, bool exists) const {
  const auto id = static_cast<std::uint32_t>(queue_of(command));
  if (id == 0 || id > config_.max_queues || exists) return Status::invalid_queue_identifier;
  if (entries_of(command) < 2 || entries_of(command) > config_.max_queue_entries)
    return Status::invalid_queue_size;
  if (raw(command.prp1) % nvme::kPageSize != 0) return Status::prp_offset_invalid;
  return (command.cdw11 & nvme::kQueueContiguous) == 0 ? Status::invalid_field : Status::success;
}

void Admin::create_cq(const Command& command) {
  const Status status = check_new_queue(command, queues_.has_cq(queue_of(command)));
  if (status == Status::success)
    queues_.create_cq(queue_of(command), command.prp1, entries_of(command));
  finish(command, status);
}

void Admin::create_sq(const Command& command) {
  const auto cq = static_cast<QueueId>(command.cdw11 >> 16);
  if (cq == QueueId::admin || !queues_.has_cq(cq))
    return finish(command, Status::completion_queue_invalid);
  const Status status = check_new_queue(command, queues_.has_sq(queue_of(command)));
  if (status == Status::success)
    queues_.create_sq(queue_of(command), command.prp1, entries_of(command), cq,
                      static_cast<nvme::Priority>(command.cdw11 >> 1 & 3));
  finish(command, status);
}

void Admin::delete_cq(const Command& command) {
  const QueueId id = queue_of(command);
  if (id == QueueId::admin || !queues_.has_cq(id))
    return finish(command, Status::invalid_queue_identifier);
  if (queues_.cq_in_use(id)) return finish(command, Status::invalid_queue_deletion);
  queues_.delete_cq(id);
  finish(command, Status::success);
}

void Admin::delete_sq(const Command& command) {
  const QueueId id = queue_of(command);
  if (id == QueueId::admin || !queues_.has_sq(id))
    return finish(command, Status::invalid_queue_identifier);
  queues_.delete_sq(id, [this, command] { finish(command, Status::success); });
}

}  // namespace peerlane::models
