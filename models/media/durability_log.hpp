#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "models/core/time.hpp"
#include "models/media/sparse_store.hpp"

namespace peerlane::models {

/// What a machine's devices were asked to write, and when each write became durable. Devices may
/// report from several threads.
class DurabilityLog {
 public:
  using Id = std::uint64_t;
  static constexpr std::uint32_t kPmemDevice = ~std::uint32_t{0};
  static constexpr std::uint64_t kNotDurable = ~std::uint64_t{0};

  struct Write {
    std::uint32_t device;
    std::uint64_t offset;
    std::uint64_t length;
    std::vector<std::byte> data;  ///< Empty for a deallocate, which leaves zeros.
    Time time;
    std::uint64_t issued;                 ///< How many points came before it.
    std::uint64_t durable = kNotDurable;  ///< The point that made it so.
  };
  struct Device {
    std::uint64_t atomic_unit;
    const SparseStore* live;  ///< Null once the device is gone.
    std::shared_ptr<const SparseStore> first;
  };
  struct History {
    std::map<std::uint32_t, Device> devices;
    std::vector<Write> writes;
    std::vector<Time> points;  ///< At each, some writes became durable.
  };

  /// What the device holds now is durable.
  void attach(std::uint32_t device, const SparseStore& contents, std::uint64_t atomic_unit);
  void detach(std::uint32_t device);
  /// The same for every device, and the history starts again.
  void restart();
  /// Keeps no write until `restart`. No device is attached yet.
  void pause() { paused_ = true; }

  Id write(std::uint32_t device, std::uint64_t offset, std::span<const std::byte> data, Time now);
  Id zero(std::uint32_t device, std::uint64_t offset, std::uint64_t length, Time now);
  /// These writes are now durable.
  void settle(std::span<const Id> writes, Time now);

  /// No device may be at work.
  [[nodiscard]] const History& history() const { return history_; }

 private:
  Id add(Write write);

  std::mutex mutex_;
  History history_;
  Id forgotten_ = 0;
  bool paused_ = false;
};

}  // namespace peerlane::models
