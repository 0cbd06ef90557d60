#include "models/nvme/config.hpp"

#include "models/media/media.hpp"

namespace peerlane::models {

void declare(Parameters& parameters, DriveConfig& config) {
  using enum Provenance;
  ControllerConfig& controller = config.controller;
  declare(parameters, config.link);
  declare(parameters, config.endpoint);
  parameters.text({"model", datasheet, "The name that Identify gives."}, controller.model);
  parameters.size({"capacity", datasheet, "Of the namespace, rounded down to whole blocks."},
                  controller.capacity, 64 * kKiB, kGiB * kMiB);
  parameters.binary_size({"block_size", datasheet, "The logical block."}, controller.block_size,
                         512, 64 * kKiB);
  parameters.binary_size({"max_transfer", datasheet, "The most data in one command (MDTS)."},
                         controller.max_transfer, 8 * kKiB, 32 * kMiB);
  parameters.count({"max_queues", datasheet, "The most I/O queue pairs."}, controller.max_queues, 1,
                   65535);
  parameters.count(
      {"max_queue_entries", datasheet, "The most entries in an I/O queue (CAP.MQES + 1)."},
      controller.max_queue_entries, 2, 65536);
  parameters.count(
      {"doorbell_stride", datasheet, "Doorbells are 4 << this many bytes apart (CAP.DSTRD)."},
      controller.doorbell_stride, 0, 10);
  parameters.count(
      {"max_commands", assumed, "The most commands that are fetched and not yet completed."},
      controller.max_commands, 1, 65536);
  parameters.count(
      {"fetch_burst", assumed, "The most commands fetched from one queue in its turn."},
      controller.fetch_burst, 1, 64);
  parameters.size({"data_window", assumed, "The most payload on the bus at once, each way."},
                  controller.data_window, 4 * kKiB, 64 * kMiB);
  parameters.time({"command_time", fitted, "How long a command occupies the controller."},
                  controller.command_time);
  parameters.time({"ready_time", assumed, "From CC.EN until CSTS.RDY follows."},
                  controller.ready_time);
  config.media->declare(parameters);
}

}  // namespace peerlane::models
