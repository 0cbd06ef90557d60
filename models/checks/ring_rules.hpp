#pragma once

#include <map>
#include <span>

#include "drivers/nvme/pci_function.hpp"
#include "models/checks/journal.hpp"
#include "models/checks/ordering.hpp"
#include "models/checks/shadow.hpp"
#include "models/core/context.hpp"
#include "models/nvme/config.hpp"

namespace peerlane::models {

/// Checks the rules of rings, buffers and durability. A doorbell is judged as it is issued, by what
/// its ringer has released, and hands memory to the drive until the drive is done with it.
class RingRules {
 public:
  RingRules(Context& context, const ChecksConfig& config, Journal& journal, Ordering& ordering,
            Shadow& shadow)
      : context_(context),
        config_(config),
        journal_(journal),
        ordering_(ordering),
        shadow_(shadow) {}

  void add_drive(const ControllerConfig& config);
  void mapped(std::uint32_t drive, const gpu::Memory& memory, const nvme::DmaMapping& mapping);

  // From a drive's monitor. Doorbell 2q is that of submission queue q, and 2q + 1 that of
  // completion queue q. A queue of no entries has been deleted.
  void created(std::uint32_t drive, std::uint32_t doorbell, BusAddress base, std::uint32_t entries);
  void rung(Thread& thread, const Origin& origin, std::uint32_t drive, std::uint32_t doorbell,
            std::uint32_t value);
  void completed(std::uint32_t drive, std::uint32_t queue, nvme::CommandId cid,
                 nvme::Status status);
  void stopped(std::uint32_t drive);
  void seen_stopped(std::uint32_t drive);

  /// A thread's access, which must keep off what a drive holds.
  void touched(const Origin& origin, const void* start, std::size_t bytes, bool write, bool atomic);
  /// A drive has read or written there, which ends its hold on the slots of a ring.
  void reached(const void* start, std::size_t bytes);
  /// A thread relies on those blocks' completed writes being durable.
  void check_durable(const Origin& origin, std::uint32_t drive, std::uint64_t lba,
                     std::uint64_t blocks);

  enum class Use : std::uint8_t { other, submission_queue, completion_queue };
  [[nodiscard]] Use use_of(const void* pointer) const;
  /// "thread 3 at file:line" or "ssd0".
  [[nodiscard]] std::string author_of(const Shadow::Access& access) const;
  void report(const char* rule, const Origin& origin, std::string message,
              std::uint32_t drive = Journal::kAny, std::uint32_t queue = Journal::kAny);

 private:
  struct Hold {
    enum class Kind : std::uint8_t { command_slot, completion_slot, source, target };
    std::uintptr_t start;
    std::uintptr_t end;
    Kind kind;
    std::uint32_t drive;
    std::uint32_t queue;
    std::uint32_t id;  ///< The slot, or the command's id.
  };
  struct Page {
    std::span<std::byte> memory;
    std::weak_ptr<void> lease;
  };
  struct Ring {
    std::byte* memory = nullptr;
    std::uint32_t entries = 0;
    std::uint32_t rung = 0;
    bool stopped = false;  ///< Its last completions may still be on their way.
    Epoch created = 0;
    // The latest store to its doorbell, which outlasts a reset.
    Origin ringer;
    const ThreadOrder* thread = nullptr;
    Agent agent = 0;
    Epoch epoch = 0;
  };
  struct Flight {
    nvme::Command command;
    Epoch rung = 0;
    Epoch seen = 0;                     ///< The ringer is ordered after the completions up to this.
    std::vector<std::uintptr_t> pages;  ///< Those with its holds.
  };
  struct Unflushed {
    std::uint64_t lba;
    std::uint64_t blocks;
    Epoch completed;
  };
  struct Drive {
    const ControllerConfig* config;
    std::map<std::uint64_t, Page> pages;  ///< By bus address.
    std::map<std::uint32_t, Ring> rings;  ///< By doorbell.
    std::map<std::pair<std::uint32_t, nvme::CommandId>, Flight> flights;
    std::vector<Unflushed> unflushed;
  };
  /// One store to a doorbell.
  struct Ringing {
    ThreadOrder& thread;
    const Origin& origin;
    std::uint32_t drive;
    std::uint32_t queue;
  };

  [[nodiscard]] std::byte* translate(std::uint32_t drive, BusAddress address,
                                     std::uint64_t bytes) const;
  void check_order(const Ringing& ringing, Ring& ring);
  void submit(const Ringing& ringing, std::byte* slot, std::uint32_t number);
  void hold_data(const Ringing& ringing, Flight& flight, std::uint64_t bytes, bool target);
  /// Describes an access to the range that the doorbell does not carry. Empty when there is none.
  std::string uncarried(const Ringing& ringing, const void* start, std::size_t bytes, bool target);
  void hold(const void* start, std::size_t bytes, Hold hold);

  Context& context_;
  const ChecksConfig& config_;
  Journal& journal_;
  Ordering& ordering_;
  Shadow& shadow_;
  std::vector<Drive> drives_;
  FlatMap<std::vector<Hold>> holds_;  ///< By page of this process. None crosses one.
};

}  // namespace peerlane::models
