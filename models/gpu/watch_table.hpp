#pragma once

#include <array>
#include <cstring>
#include <memory>

#include "drivers/gpu/types.hpp"
#include "models/core/flat_map.hpp"
#include "models/core/pool.hpp"

namespace peerlane::models {

/// `size` is 4 or 8.
inline std::uint64_t read_word(const void* word, unsigned size) {
  std::uint64_t wide = 0;
  std::uint32_t narrow = 0;
  if (size == 8) std::memcpy(&wide, word, 8);
  if (size != 8) std::memcpy(&narrow, word, 4);
  return wide | narrow;
}

inline void write_word(void* word, unsigned size, std::uint64_t value) {
  if (size == 8) std::memcpy(word, &value, 8);
  if (size != 8) std::memcpy(word, &value, 4);
}

/// Who waits for which word of memory, so that nothing polls. Every write that a waiter could see
/// is reported here.
class WatchTable {
  struct Granule;

 public:
  class Waiter {
   public:
    virtual ~Waiter() = default;
    /// The condition holds, and a claim has been granted. The waiter is no longer in the table.
    virtual void satisfied() = 0;

    gpu::Watch watch;

   private:
    friend class WatchTable;
    Granule* granule_ = nullptr;
    Waiter* before_ = nullptr;  ///< The lists are rings.
    Waiter* after_ = nullptr;
  };

  WatchTable();

  /// Whether the condition holds now. A claim that can be granted is.
  static bool test(const gpu::Watch& watch);

  void add(Waiter& waiter);
  /// Does nothing to one that is not in the table.
  void remove(Waiter& waiter);

  void written(const void* start, std::size_t bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    if (address % (1U << kGranuleShift) + bytes > 1U << kGranuleShift ||
        granule_count(address) != 0)
      wake_within(start, bytes);
  }

 private:
  static constexpr unsigned kGranuleShift = 3;
  static constexpr unsigned kPageShift = 12;
  static constexpr std::size_t kPageCounts = std::size_t{1} << 18;
  static constexpr unsigned kGranuleCountBits = 12;

  /// The waiters on eight bytes. Thousands may wait for one counter or one lock, so those lists are
  /// kept such that a write looks only at the waiters that it wakes.
  struct Granule {
    Waiter* thresholds = nullptr;     ///< In ascending order.
    std::array<Waiter*, 2> claims{};  ///< By half. The latest comes first.
    Waiter* others = nullptr;
    std::uint32_t waiters = 0;
  };

  static Waiter*& list_of(Granule& granule, const gpu::Watch& watch);
  std::uint32_t& page_count(std::uintptr_t address);
  std::uint32_t& granule_count(std::uintptr_t address) {
    return granule_counts_[(address >> kGranuleShift) * kGolden >> (64 - kGranuleCountBits)];
  }
  void wake_within(const void* start, std::size_t bytes);
  void wake(Granule& granule);

  FlatMap<Granule*> granules_;
  Pool<Granule> pool_;
  /// Watched granules by page, modulo the table's size, so that payload passes in one look.
  std::shared_ptr<std::byte> page_counts_;
  /// The same by a hash of the granule, so that most stores do too.
  std::vector<std::uint32_t> granule_counts_ = std::vector<std::uint32_t>(1U << kGranuleCountBits);
  std::vector<Waiter*> candidates_;
};

}  // namespace peerlane::models
