#pragma once

#include "models/core/context.hpp"
#include "models/pmem/config.hpp"

namespace peerlane::models {

/// The timing of one DIMM: media of long lines, behind a small buffer. That approximates LRU: of
/// two lines drawn at random, it evicts the one that was used longer ago.
///
/// Stores merge in the buffer. A line goes to the media once it is whole, or when it is evicted,
/// which costs as much as a whole one. Stores that had to wait are taken in any order, so the more
/// threads write, the further apart a line's stores fall and the fewer of them merge.
class Dimm {
 public:
  static constexpr std::uint64_t kStore = 64;

  class Sender {
   public:
    virtual ~Sender() = default;
    /// Called from an event, once one of its stores is within the ADR domain.
    virtual void store_taken() = 0;
  };

  Dimm(Context& context, const std::string& name, const PmemConfig& config);

  /// Returns when a load that starts now has its data from the line at `offset`.
  Time load(std::uint64_t offset);
  /// Stores to the kStore bytes around `offset`.
  void store(std::uint64_t offset, Sender& sender);

  /// What the media has written, with what the buffer and the waiting stores still owe it.
  [[nodiscard]] std::uint64_t media_write_bytes() const;

 private:
  struct Slot {
    std::uint64_t line = ~std::uint64_t{0};
    std::uint64_t last_use = 0;
    std::uint64_t dirty = 0;  ///< A bit for each store.
    Time readable = kNever;   ///< When the media's copy has arrived, if it was asked for.
  };
  struct Store {
    std::uint64_t offset;
    Sender* sender;
  };
  /// What merges, apart from when: a copy can run ahead. Each call adds to `write_backs` the lines
  /// that it sends to the media.
  struct Buffer {
    Slot& slot_for(std::uint64_t offset);
    /// Merges any one of the waiting stores, and returns who sent it.
    Sender& take_store();

    const PmemConfig& config;
    Random random;
    std::vector<Slot> slots{};
    std::vector<Store> waiting{};
    std::uint64_t uses = 0;
    std::uint64_t lines_dirtied = 0;
    std::uint64_t write_backs = 0;
  };

  void start_write_backs();
  void take_stores();

  EventQueue& events_;
  const PmemConfig& config_;
  Buffer buffer_;
  Time read_time_;
  Time write_time_;
  bool stalled_ = false;
  Server reads_;
  Server media_;  ///< Reads pass the write-backs that wait, and delay them.
  Time writing_until_{};
};

}  // namespace peerlane::models
