#pragma once

#include "models/checks/ring_rules.hpp"
#include "models/checks/schedule.hpp"

namespace peerlane::models {

/// The ordering checks: it follows every access by threads, the host and drives, and reports races.
class Inspector {
 public:
  Inspector(Context& context, const ChecksConfig& config, Journal& journal);

  [[nodiscard]] RingRules& rings() { return rings_; }
  [[nodiscard]] OrderView& view() { return view_; }
  [[nodiscard]] Ordering& ordering() { return ordering_; }
  [[nodiscard]] Journal& journal() { return journal_; }
  [[nodiscard]] Time kernel_time() const { return kernel_time_; }

  void allocated(const std::shared_ptr<const void>& memory, std::size_t bytes, bool in_host);
  /// Memory in which a volatile or atomic store is a store to the register at that offset from
  /// `bar`.
  std::byte* map_registers(BusAddress bar, std::size_t bytes);
  void host_wrote(const void* start, std::size_t bytes);
  void dma_read(std::uint32_t index, const std::byte* memory, std::span<std::byte> copy);
  void dma_write(std::uint32_t index, std::byte* memory, std::size_t bytes);
  void started(Thread& thread);
  void paused(Thread& thread);
  /// What each waiting thread waits for, and who could end the wait.
  [[nodiscard]] std::vector<std::string> describe_waits() const;

  // The rest are called on a thread's fiber.

  /// Begins an operation: it applies the schedule, and never returns once the run is halted.
  void step(Thread& thread);
  /// Finishes what the checking build announced, which the kernel has carried out since.
  void settle() {
    if (unsettled_) finish_access();
  }
  void atomic_read(Thread& thread, const gpu::hooks::Access& access, const Place& place);
  /// Before the word changes. A read-modify-write `modifies`.
  void atomic_write(Thread& thread, const gpu::hooks::Access& access, const Place& place,
                    bool modifies);
  void fence(Thread& thread, gpu::Order order, gpu::Scope scope);
  /// A wait's condition holds. This may be called from another fiber.
  void satisfied(Thread& thread, const gpu::Watch& watch);
  /// The thread relies on seeing the last atomic write to `word`.
  void needs_latest(Thread& thread, const void* word, const Place& place);
  /// Before a load or store of the checking build.
  void plain(Thread& thread, const void* start, std::size_t bytes, bool write, const Place& place);
  /// Waiters are to hear of the store that the kernel is about to make.
  void expect_store(Thread& thread, const void* start, std::size_t bytes);

 private:
  struct Window {
    std::shared_ptr<std::byte> memory;
    std::size_t bytes;
    BusAddress bar;
  };

  void finish_access();
  bool stores_to_register(Thread& thread, const gpu::hooks::Access& access, const Place& place);
  void access(Thread& thread, const void* start, std::size_t bytes, Shadow::Access now,
              const Place& place);
  void report_race(const Origin& origin, const void* start, bool write,
                   const Shadow::Access& other);
  void check_host_atomic(const Origin& origin, const void* word, bool by_host);
  void show_old_bytes(const Shadow::Cell& cell, std::uint8_t mask, std::byte* first);
  [[nodiscard]] std::string describe(const gpu::Watch& watch) const;

  Context& context_;
  const ChecksConfig& config_;
  Journal& journal_;
  Ordering ordering_;
  Shadow shadow_;
  OrderView view_{context_, config_, journal_, ordering_, shadow_};
  Rules rules_ = make_rules(view_);
  RingRules rings_{view_};
  Schedule schedule_;
  std::vector<Thread*> live_;
  Time launched_{};
  Time kernel_time_{};
  std::uint64_t steps_ = 0;
  bool livelocked_ = false;
  bool ordered_peer_writes_ = true;
  std::vector<Window> windows_;
  /// Words of host memory that a kernel has modified atomically, or the host has written meanwhile.
  std::map<const void*, Origin> host_words_;

  bool unsettled_ = false;
  Thread* storing_ = nullptr;
  std::span<const std::byte> stored_;
  const Window* stored_window_ = nullptr;
  Place stored_place_;
  std::vector<std::pair<std::byte*, std::byte>> hidden_;  ///< The true values of stale bytes.
};

}  // namespace peerlane::models
