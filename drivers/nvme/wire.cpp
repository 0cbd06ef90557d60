#include "drivers/nvme/wire.hpp"

namespace peerlane::nvme {

const char* describe(Status status) {
  switch (status) {
    case Status::success:
      return "Successful Completion";
    case Status::invalid_opcode:
      return "Invalid Command Opcode";
    case Status::invalid_field:
      return "Invalid Field in Command";
    case Status::command_id_conflict:
      return "Command ID Conflict";
    case Status::data_transfer_error:
      return "Data Transfer Error";
    case Status::internal_error:
      return "Internal Error";
    case Status::abort_requested:
      return "Command Abort Requested";
    case Status::aborted_by_sq_deletion:
      return "Command Aborted due to SQ Deletion";
    case Status::invalid_namespace:
      return "Invalid Namespace or Format";
    case Status::command_sequence_error:
      return "Command Sequence Error";
    case Status::invalid_sgl_segment:
      return "Invalid SGL Segment Descriptor";
    case Status::invalid_sgl_count:
      return "Invalid Number of SGL Descriptors";
    case Status::data_sgl_length_invalid:
      return "Data SGL Length Invalid";
    case Status::sgl_type_invalid:
      return "SGL Descriptor Type Invalid";
    case Status::prp_offset_invalid:
      return "PRP Offset Invalid";
    case Status::lba_out_of_range:
      return "LBA Out of Range";
    case Status::completion_queue_invalid:
      return "Completion Queue Invalid";
    case Status::invalid_queue_identifier:
      return "Invalid Queue Identifier";
    case Status::invalid_queue_size:
      return "Invalid Queue Size";
    case Status::invalid_queue_deletion:
      return "Invalid Queue Deletion";
    case Status::write_fault:
      return "Write Fault";
    case Status::unrecovered_read_error:
      return "Unrecovered Read Error";
    case Status::disabled:
      return "the controllers were disabled";
    case Status::bad_checksum:
      return "the data does not match its checksum";
    case Status::bad_request:
      return "outside the volume or the buffer, or misaligned";
    case Status::read_only:
      return "the volume is read-only";
  }
  return "another NVMe status";
}

}  // namespace peerlane::nvme
