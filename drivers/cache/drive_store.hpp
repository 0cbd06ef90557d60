#pragma once

#include "drivers/cache/cache.hpp"
#include "drivers/cache/drive_layout.hpp"
#include "drivers/nvme/client.hpp"

namespace peerlane::cache {
inline namespace PEERLANE_BUILD {

/// Keeps lines on NVMe drives, striped or replicated. A command belongs to its slot and not to a
/// thread, so any grid can use the store, and one thread can finish what another started.
class DriveStore {
 public:
  PEERLANE_DEVICE explicit DriveStore(Drives* drives) : drives_(drives) {}

  PEERLANE_OUTLINED nvme::Status read(const Transfer& line) const {
    if (!inside(line)) return nvme::Status::bad_request;
    const nvme::Journaled entry = record(nvme::IoOpcode::read, line);
    start(nvme::IoOpcode::read, line, first_copy(line), 0);
    return finish_any_copy(line);
  }

  PEERLANE_OUTLINED void start_read(const Transfer& line) const {
    if (!inside(line)) return;
    const nvme::Journaled entry = record(nvme::IoOpcode::read, line);
    start(nvme::IoOpcode::read, line, first_copy(line), 0);
  }

  PEERLANE_OUTLINED nvme::Status finish_read(const Transfer& line) const {
    if (!inside(line)) return nvme::Status::bad_request;
    // Nobody reaped meanwhile, so the drive is not to blame for the time that has passed.
    for (std::uint32_t i = 0; i < commands(line); ++i) pendings(line)[i].rung = gpu::now();
    return finish_any_copy(line);
  }

  PEERLANE_OUTLINED nvme::Status write(const Transfer& line) const {
    if (!inside(line)) return nvme::Status::bad_request;
    const nvme::Journaled entry = record(nvme::IoOpcode::write, line);
    for (std::uint32_t copy = 0; copy < copies(line); ++copy)
      start(nvme::IoOpcode::write, line, copy, copy * commands(line));
    return finish(line, copies(line) * commands(line));
  }

  PEERLANE_OUTLINED nvme::Status flush() const {
    gpu::wait(gpu::claim(drives_->flusher));
    const nvme::Status status = nvme::Client(drives_->flushing, 0).flush();
    gpu::store(drives_->flusher, 0, Order::release, Scope::device);
    return status;
  }

 private:
  PEERLANE_DEVICE static bool replicated(const Transfer& line) {
    return (line.address & Drives::kReplicated) != 0;
  }
  [[nodiscard]] PEERLANE_DEVICE std::uint32_t copies(const Transfer& line) const {
    return replicated(line) ? drives_->volume.drives : 1;
  }
  [[nodiscard]] PEERLANE_DEVICE std::uint32_t first_copy(const Transfer& line) const {
    return replicated(line) ? line.address / line.bytes % copies(line) : 0;
  }
  [[nodiscard]] PEERLANE_DEVICE std::uint32_t commands(const Transfer& line) const {
    return line.bytes / drives_->command_bytes;
  }
  [[nodiscard]] PEERLANE_DEVICE nvme::Pending* pendings(const Transfer& line) const {
    return drives_->volume.pendings + std::uint64_t{line.slot} * drives_->volume.window;
  }
  [[nodiscard]] PEERLANE_DEVICE bool inside(const Transfer& line) const {
    return (line.address & ~Drives::kReplicated) + line.bytes <=
               drives_->volume.capacity / copies(line) &&
           copies(line) * commands(line) <= drives_->volume.window;
  }

  /// A replicated line is entered once, where the copy that is read first begins in the volume.
  [[nodiscard]] PEERLANE_DEVICE nvme::Journaled record(nvme::IoOpcode opcode,
                                                       const Transfer& line) const {
    const nvme::Volume& volume = drives_->volume;
    std::uint64_t offset = line.address & ~Drives::kReplicated;
    if (volume.journal != nullptr && replicated(line)) {
      offset = (offset / volume.stripe * volume.drives + first_copy(line)) * volume.stripe +
               offset % volume.stripe;
    }
    return {volume.journal, opcode, offset, line.bytes};
  }

  /// Submits the commands of one copy, with the slot's Pendings from `first` on.
  PEERLANE_OUTLINED void start(nvme::IoOpcode opcode, const Transfer& line, std::uint32_t copy,
                               std::uint32_t first) const {
    const nvme::Volume& volume = drives_->volume;
    const std::uint32_t bytes = drives_->command_bytes;
    for (std::uint32_t i = 0; i < commands(line); ++i) {
      std::uint64_t offset = (line.address & ~Drives::kReplicated) + std::uint64_t{i} * bytes;
      std::uint32_t drive = copy;
      if (!replicated(line)) {
        const std::uint64_t stripe = offset / volume.stripe;
        drive = stripe % volume.drives;
        offset = stripe / volume.drives * volume.stripe + (offset & (volume.stripe - 1));
      }
      nvme::Command command{.opc = static_cast<std::uint8_t>(opcode)};
      command.set_range(nvme::Lba{(volume.first_byte + offset) / volume.block_size},
                        bytes / volume.block_size);
      drives_->buffer.describe(command, drive, line.frame + std::uint64_t{i} * bytes, bytes);
      nvme::Pending& pending = pendings(line)[first + i];
      pending.queue = drive * volume.queues_per_drive + line.slot % volume.queues_per_drive;
      nvme::submit(volume.queues[pending.queue], command, pending);
    }
  }

  [[nodiscard]] PEERLANE_DEVICE nvme::Status finish(const Transfer& line,
                                                    std::uint32_t count) const {
    nvme::Status first = nvme::Status::success;
    for (std::uint32_t i = 0; i < count; ++i) {
      nvme::Pending& pending = pendings(line)[i];
      const nvme::Status status = nvme::complete(drives_->volume.queues[pending.queue], pending);
      if (first == nvme::Status::success) first = status;
    }
    return first;
  }

  /// Finishes a read. If it failed, tries each other copy.
  [[nodiscard]] PEERLANE_DEVICE nvme::Status finish_any_copy(const Transfer& line) const {
    for (std::uint32_t tried = 1;; ++tried) {
      const nvme::Status status = finish(line, commands(line));
      if (status == nvme::Status::success || tried == copies(line)) return status;
      start(nvme::IoOpcode::read, line, (first_copy(line) + tried) % copies(line), 0);
    }
  }

  Drives* drives_;
};

using DriveCache = Cache<DriveStore>;

PEERLANE_DEVICE inline DriveCache open(const DriveView& view) {
  return {view.cache, DriveStore(view.drives)};
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::cache
