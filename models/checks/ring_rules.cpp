#include "models/checks/ring_rules.hpp"

#include <fmt/core.h>

#include "models/nvme/prp_walk.hpp"

namespace peerlane::models {
namespace {

std::uintptr_t number_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

std::size_t entry_bytes(std::uint32_t doorbell) {
  return doorbell % 2 == 0 ? sizeof(nvme::Command) : sizeof(nvme::Completion);
}

std::string words_for(const nvme::Command& command) {
  return describe_command(false, command.opc, command.cid,
                          static_cast<std::uint64_t>(command.slba()), command.blocks());
}

}  // namespace

void RingRules::report(const char* rule, const Origin& origin, std::string message,
                       std::uint32_t drive, std::uint32_t queue) {
  Violation violation{rule, std::move(message)};
  if (context_.violations.keeps(rule)) {
    violation.thread = origin.who();
    violation.source = origin.place.text();
    violation.events = journal_.recent(drive, queue);
  }
  context_.report(std::move(violation));
}

std::string RingRules::author_of(const Shadow::Access& access) const {
  if (!ordering_.is_thread(access.agent))
    return journal_.drive_name(Ordering::drive_of(access.agent));
  return Origin{ordering_.thread_of(access.agent), shadow_.place(access.place)}.text();
}

void RingRules::add_drive(const ControllerConfig& config) {
  drives_.push_back({&config});
  ordering_.add_drive();
}

void RingRules::mapped(std::uint32_t drive, const gpu::Memory& memory,
                       const nvme::DmaMapping& mapping) {
  const std::uint64_t size = align_up(memory.size, nvme::kPageSize);
  for (std::uint64_t at = 0; at < size; at += mapping.page_size) {
    drives_[drive].pages[raw(mapping.at(at))] = {
        {memory.bytes.get() + at, std::min(mapping.page_size, size - at)}, mapping.lease};
  }
}

std::byte* RingRules::translate(std::uint32_t drive, BusAddress address,
                                std::uint64_t bytes) const {
  auto found = drives_[drive].pages.upper_bound(raw(address));
  if (found == drives_[drive].pages.begin()) return nullptr;
  const auto& [start, page] = *--found;
  const std::uint64_t offset = raw(address) - start;
  if (offset + bytes > page.memory.size() || page.lease.expired()) return nullptr;
  return page.memory.data() + offset;
}

void RingRules::created(std::uint32_t drive, std::uint32_t doorbell, BusAddress base,
                        std::uint32_t entries) {
  Ring& ring = drives_[drive].rings[doorbell];
  if (ring.memory != nullptr) reached(ring.memory, ring.entries * entry_bytes(doorbell));
  ring.memory = entries == 0 ? nullptr : translate(drive, base, entries * entry_bytes(doorbell));
  ring.entries = entries;
  ring.rung = 0;
  ring.stopped = false;
  ordering_.host().raise(Ordering::kHost, ring.created = ordering_.tick());
  if (entries == 0 || ring.memory != nullptr) return;
  report("queue.base", {},
         fmt::format("{}: the {} entries of queue {} at bus address {:#x} do not lie in one mapped "
                     "page",
                     journal_.drive_name(drive), entries, doorbell / 2, raw(base)),
         drive, 0);
}

RingRules::Use RingRules::use_of(const void* pointer) const {
  for (const Drive& drive : drives_) {
    for (const auto& [doorbell, ring] : drive.rings) {
      if (ring.memory != nullptr &&
          number_of(pointer) - number_of(ring.memory) < ring.entries * entry_bytes(doorbell))
        return doorbell % 2 == 0 ? Use::submission_queue : Use::completion_queue;
    }
  }
  return Use::other;
}

void RingRules::check_order(const Ringing& ringing, Ring& ring) {
  const ThreadOrder& thread = ringing.thread;
  if (ring.memory != nullptr && !ordering_.ordered(Ordering::kHost, ring.created, thread.clock)) {
    report("doorbell.order", ringing.origin,
           fmt::format("nothing orders this doorbell of queue {} after the queue's creation",
                       ringing.queue),
           ringing.drive, ringing.queue);
  }
  if (ring.thread != nullptr && ring.agent != thread.agent) {
    // A thread that has ended has nothing left in flight.
    const bool fenced =
        config_.profile != ChecksConfig::Profile::strict || ring.thread->agent != ring.agent ||
        ordering_.ordered(ring.agent, ring.epoch, ring.thread->released_at(gpu::Scope::system));
    journal_.reach("path.doorbell_handed_over");
    if (!fenced || !ordering_.ordered(ring.agent, ring.epoch, thread.clock)) {
      report("doorbell.order", ringing.origin,
             fmt::format("this doorbell of queue {} may pass the one by {}, {}", ringing.queue,
                         ring.ringer.text(),
                         fenced ? "which is not ordered before it"
                                : "which no system-scope fence followed"),
             ringing.drive, ringing.queue);
    }
  }
  ring.ringer = ringing.origin;
  ring.thread = &thread;
  ring.agent = thread.agent;
  ring.epoch = thread.epoch;
}

void RingRules::rung(Thread& thread, const Origin& origin, std::uint32_t drive,
                     std::uint32_t doorbell, std::uint32_t value) {
  const Ringing ringing{*thread.order, origin, drive, doorbell / 2};
  Ring& ring = drives_[drive].rings[doorbell];
  check_order(ringing, ring);
  ordering_.drive(drive).carried.join(ringing.thread.released_at(
      config_.profile == ChecksConfig::Profile::strict ? gpu::Scope::system : gpu::Scope::device));
  if (ring.memory == nullptr || ring.stopped || value >= ring.entries) return;
  journal_.reach("rule.ring");
  if (doorbell % 2 == 0 && (value + ring.entries - ring.rung) % ring.entries > 1)
    journal_.reach("path.doorbell_for_several");
  for (; ring.rung != value; ring.rung = (ring.rung + 1) % ring.entries) {
    std::byte* slot = ring.memory + ring.rung * entry_bytes(doorbell);
    if (doorbell % 2 == 0) {
      submit(ringing, slot, ring.rung);
      continue;
    }
    const std::string loose = uncarried(ringing, slot, sizeof(nvme::Completion), true);
    if (!loose.empty()) {
      report("ring.completion_reread", origin,
             fmt::format("slot {} of completion queue {} was handed back, but {}", ring.rung,
                         ringing.queue, loose),
             drive, ringing.queue);
    }
    hold(slot, sizeof(nvme::Completion),
         {0, 0, Hold::Kind::completion_slot, drive, ringing.queue, ring.rung});
  }
}

std::string RingRules::uncarried(const Ringing& ringing, const void* start, std::size_t bytes,
                                 bool target) {
  Shadow::Region* region = shadow_.find(start);
  if (region == nullptr) return "";
  const bool system = region->in_host || config_.profile == ChecksConfig::Profile::strict;
  const Clock& carried =
      ringing.thread.released_at(system ? gpu::Scope::system : gpu::Scope::device);
  const Shadow::Access* loose = nullptr;
  Shadow::each_cell(*region, start, bytes, [&](Shadow::Cell& cell, std::uint8_t mask, std::byte*) {
    for (const Shadow::Access& access : cell.accesses) {
      if ((access.bytes & mask) != 0 &&
          (target ? ordering_.is_thread(access.agent) : access.write) &&
          !ordering_.ordered(access.agent, access.epoch, carried))
        loose = &access;
    }
  });
  if (loose == nullptr) return "";
  const char* verb = loose->write ? "write" : "read";
  if (ordering_.ordered(loose->agent, loose->epoch, ringing.thread.clock)) {
    return fmt::format("no {}-scope fence lies between the {} by {} and the doorbell",
                       system ? "system" : "device", verb, author_of(*loose));
  }
  return fmt::format("the ringer has not acquired the {} by {}", verb, author_of(*loose));
}

void RingRules::submit(const Ringing& ringing, std::byte* slot, std::uint32_t number) {
  const auto complain = [&](const char* rule, const std::string& why) {
    report(rule, ringing.origin,
           fmt::format("the doorbell covers slot {} of submission queue {}, but {}", number,
                       ringing.queue, why),
           ringing.drive, ringing.queue);
  };
  nvme::Command command;
  std::memcpy(&command, slot, sizeof(command));
  unsigned written = 0;
  if (Shadow::Region* region = shadow_.find(slot)) {
    Shadow::each_cell(*region, slot, sizeof(command),
                      [&](Shadow::Cell& cell, std::uint8_t, std::byte*) {
                        written += std::popcount(std::exchange(cell.fresh, 0));
                      });
  }
  // Without the checking build, no store to the slot was seen.
  if (written != sizeof(command) && ringing.thread.instrumented)
    return complain("ring.unwritten",
                    fmt::format("only {} of its 64 bytes were written on this lap", written));
  if (const std::string loose = uncarried(ringing, slot, sizeof(command), false); !loose.empty())
    complain("ring.unpublished", loose);
  hold(slot, sizeof(command),
       {0, 0, Hold::Kind::command_slot, ringing.drive, ringing.queue, number});

  Flight& flight = drives_[ringing.drive].flights[{ringing.queue, command.cid}];
  flight.command = command;
  flight.rung = ordering_.tick();
  flight.seen =
      ordering_.latest_ordered(ordering_.drive(ringing.drive).queues, ringing.thread.clock);
  using enum nvme::IoOpcode;
  const auto opcode = static_cast<nvme::IoOpcode>(command.opc);
  const ControllerConfig& config = *drives_[ringing.drive].config;
  if (opcode == dataset_management)
    hold_data(ringing, flight, ((command.cdw10 & 0xff) + 1) * sizeof(nvme::DsmRange), false);
  if ((opcode == read || opcode == write) &&
      command.blocks() * config.block_size <= config.max_transfer)
    hold_data(ringing, flight, command.blocks() * config.block_size, opcode == read);
}

void RingRules::hold_data(const Ringing& ringing, Flight& flight, std::uint64_t bytes,
                          bool target) {
  journal_.reach("rule.buffer");
  // Returns null once it has reported.
  const auto take = [&](PrpWalk::Piece piece, const char* what, bool written) -> std::byte* {
    std::byte* memory = translate(ringing.drive, piece.address, piece.bytes);
    const std::string loose =
        memory == nullptr
            ? fmt::format("nothing is mapped at bus address {:#x}", raw(piece.address))
            : uncarried(ringing, memory, piece.bytes, written);
    if (!loose.empty()) {
      report(memory == nullptr ? "command.prp" : "buffer.unpublished", ringing.origin,
             fmt::format("the doorbell hands over the {} of {}, but {}", what,
                         words_for(flight.command), loose),
             ringing.drive, ringing.queue);
      return nullptr;
    }
    hold(memory, piece.bytes,
         {0, 0, written ? Hold::Kind::target : Hold::Kind::source, ringing.drive, ringing.queue,
          static_cast<std::uint32_t>(flight.command.cid)});
    flight.pages.push_back(number_of(memory) / nvme::kPageSize);
    return memory;
  };
  // The controller refuses misaligned entries, and the monitor reports that.
  PrpWalk walk;
  if (!walk.start(flight.command, bytes)) return;
  while (!walk.complete()) {
    journal_.reach("path.prp_list");
    const PrpWalk::Piece list = walk.next_list();
    const std::byte* entries = take(list, "PRP list", false);
    if (entries == nullptr || !walk.add_list({entries, list.bytes})) return;
  }
  if (raw(flight.command.prp1) % nvme::kPageSize != 0) journal_.reach("path.buffer_inside_page");
  for (std::uint64_t at = 0; at < bytes; at += walk.piece_at(at).bytes) {
    if (take(walk.piece_at(at), "buffer", target) == nullptr) return;
  }
}

void RingRules::hold(const void* start, std::size_t bytes, Hold hold) {
  hold.start = number_of(start);
  hold.end = hold.start + bytes;
  holds_[hold.start / nvme::kPageSize].push_back(hold);
}

void RingRules::completed(std::uint32_t drive, std::uint32_t queue, nvme::CommandId cid,
                          nvme::Status status) {
  Drive& state = drives_[drive];
  const auto found = state.flights.find({queue, cid});
  if (found == state.flights.end()) return;
  const Flight flight = std::move(found->second);
  state.flights.erase(found);
  for (const std::uintptr_t page : flight.pages) {
    std::erase_if(holds_[page], [&](const Hold& hold) {
      return hold.kind >= Hold::Kind::source && hold.drive == drive && hold.queue == queue &&
             hold.id == static_cast<std::uint32_t>(cid);
    });
  }
  for (auto other = state.flights.lower_bound({queue, {}});
       other != state.flights.end() && other->first.first == queue; ++other) {
    if (other->second.rung > flight.rung) continue;
    journal_.reach("path.completion_out_of_order");
    break;
  }
  if (status != nvme::Status::success) return journal_.reach("path.failed_command");
  const auto opcode = static_cast<nvme::IoOpcode>(flight.command.opc);
  if (opcode == nvme::IoOpcode::flush)
    std::erase_if(state.unflushed,
                  [&](const Unflushed& one) { return one.completed <= flight.seen; });
  if (opcode != nvme::IoOpcode::write) return;
  const Unflushed write{static_cast<std::uint64_t>(flight.command.slba()), flight.command.blocks(),
                        ordering_.tick()};
  if ((flight.command.cdw12 & nvme::kForceUnitAccess) == 0) return state.unflushed.push_back(write);
  std::erase_if(state.unflushed, [&](const Unflushed& one) {
    return one.lba >= write.lba && one.lba + one.blocks <= write.lba + write.blocks;
  });
}

void RingRules::check_durable(const Origin& origin, std::uint32_t drive, std::uint64_t lba,
                              std::uint64_t blocks) {
  journal_.reach("rule.durability");
  for (const Unflushed& write : drives_[drive].unflushed) {
    if (write.lba >= lba + blocks || lba >= write.lba + write.blocks) continue;
    return report(
        "durability.unflushed", origin,
        fmt::format("the write of {} blocks at LBA {} of {} is taken for durable, but it "
                    "had no FUA, and no Flush that is ordered after its completion has ended",
                    write.blocks, write.lba, journal_.drive_name(drive)),
        drive);
  }
}

void RingRules::stopped(std::uint32_t drive) {
  if (!drives_[drive].flights.empty()) journal_.reach("path.stopped_under_load");
  drives_[drive].flights.clear();
  for (auto& [doorbell, ring] : drives_[drive].rings) ring.stopped = true;
  for (auto page = holds_.begin(); page != holds_.end(); ++page)
    std::erase_if(page.value(), [&](const Hold& hold) { return hold.drive == drive; });
}

void RingRules::seen_stopped(std::uint32_t drive) {
  ordering_.host().join(ordering_.drive(drive).written);
  ordering_.host().join(ordering_.drive(drive).carried);
}

void RingRules::reached(const void* start, std::size_t bytes) {
  const std::uintptr_t end = number_of(start) + bytes;
  for (std::uintptr_t page = number_of(start) / nvme::kPageSize; page * nvme::kPageSize < end;
       ++page) {
    const auto found = holds_.find(page);
    if (found == holds_.end()) continue;
    std::erase_if(found.value(), [&](const Hold& hold) {
      return hold.kind < Hold::Kind::source && hold.end > number_of(start) && hold.end <= end;
    });
  }
}

void RingRules::touched(const Origin& origin, const void* start, std::size_t bytes, bool write,
                        bool atomic) {
  using enum Hold::Kind;
  const std::uintptr_t end = number_of(start) + bytes;
  for (std::uintptr_t page = number_of(start) / nvme::kPageSize; page * nvme::kPageSize < end;
       ++page) {
    const auto found = holds_.find(page);
    if (found == holds_.end()) continue;
    for (const Hold& hold : found->second) {
      if (hold.start >= end || hold.end <= number_of(start)) continue;
      // Polling a completion slot is how its next entry is found.
      if (!write && hold.kind != target && (hold.kind != completion_slot || atomic)) continue;
      const char* verb = write ? "written" : "read";
      const std::string& drive = journal_.drive_name(hold.drive);
      if (hold.kind == command_slot) {
        report("ring.overwrite", origin,
               fmt::format("slot {} of submission queue {} was written before {} had fetched it",
                           hold.id, hold.queue, drive),
               hold.drive, hold.queue);
      } else if (hold.kind == completion_slot) {
        report("ring.completion_reread", origin,
               fmt::format("slot {} of completion queue {} was {} after it was handed back to {}",
                           hold.id, hold.queue, verb, drive),
               hold.drive, hold.queue);
      } else {
        const Flight& flight =
            drives_[hold.drive].flights[{hold.queue, static_cast<nvme::CommandId>(hold.id)}];
        report("buffer.in_flight", origin,
               fmt::format("the buffer of {} on queue {} of {} was {} while that is in flight",
                           words_for(flight.command), hold.queue, drive, verb),
               hold.drive, hold.queue);
      }
      return;
    }
  }
}

}  // namespace peerlane::models
