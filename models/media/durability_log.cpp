#include "models/media/durability_log.hpp"

namespace peerlane::models {

void DurabilityLog::attach(std::uint32_t device, const SparseStore& contents,
                           std::uint64_t atomic_unit) {
  const std::lock_guard lock(mutex_);
  if (!history_.devices.emplace(device, Device{atomic_unit, &contents, contents.copy()}).second)
    throw std::logic_error("a PowerLoss records one rig, and a second was opened with its options");
}

void DurabilityLog::detach(std::uint32_t device) {
  const std::lock_guard lock(mutex_);
  history_.devices.at(device).live = nullptr;
}

void DurabilityLog::restart() {
  const std::lock_guard lock(mutex_);
  for (auto& [number, device] : history_.devices) {
    if (device.live == nullptr) throw std::logic_error("PowerLoss::begin needs its rig");
    device.first = device.live->copy();
  }
  paused_ = false;
  forgotten_ += history_.writes.size();
  history_.writes.clear();
  history_.points.clear();
}

DurabilityLog::Id DurabilityLog::write(std::uint32_t device, std::uint64_t offset,
                                       std::span<const std::byte> data, Time now) {
  return add({device, offset, data.size(), {data.begin(), data.end()}, now});
}

DurabilityLog::Id DurabilityLog::zero(std::uint32_t device, std::uint64_t offset,
                                      std::uint64_t length, Time now) {
  return add({device, offset, length, {}, now});
}

DurabilityLog::Id DurabilityLog::add(Write write) {
  const std::lock_guard lock(mutex_);
  if (paused_) return forgotten_++;
  write.issued = history_.points.size();
  history_.writes.push_back(std::move(write));
  return forgotten_ + history_.writes.size() - 1;
}

void DurabilityLog::settle(std::span<const Id> writes, Time now) {
  const std::lock_guard lock(mutex_);
  bool any = false;
  for (const Id id : writes) {
    if (id < forgotten_ || history_.writes[id - forgotten_].durable != kNotDurable) continue;
    history_.writes[id - forgotten_].durable = history_.points.size();
    any = true;
  }
  if (any) history_.points.push_back(now);
}

}  // namespace peerlane::models
