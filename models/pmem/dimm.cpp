#include "models/pmem/dimm.hpp"

namespace peerlane::models {

Dimm::Dimm(Context& context, const std::string& name, const PmemConfig& config)
    : events_(context.events),
      config_(config),
      random_(context.random(name)),
      read_time_(config.read_bandwidth.time_for(config.line)),
      write_time_(config.write_bandwidth.time_for(config.line)) {
  context.meters.add(name, "media", media_);
}

Dimm::Slot& Dimm::slot_for(std::uint64_t offset) {
  const std::uint64_t line = offset / config_.line;
  for (Slot& slot : slots_) {
    if (slot.line == line) return slot;
  }
  if (slots_.size() < config_.buffer_lines) return slots_.emplace_back(Slot{line});
  Slot& victim = slots_[random_.below(slots_.size())];
  if (victim.dirty != 0) write_back(victim);
  return victim = {line};
}

void Dimm::write_back(Slot& slot) {
  slot.dirty = 0;
  writing_until_ = media_.reserve(events_.now(), write_time_);
}

Time Dimm::load(std::uint64_t offset) {
  const Time now = events_.now();
  Slot& slot = slot_for(offset);
  if (slot.readable == kNever) {
    media_.reserve(now, read_time_);
    // A write that is under way is not interrupted.
    const Time blocked = now < writing_until_ ? write_time_ / 2 : Time{};
    slot.readable = reads_.reserve(now, blocked + read_time_) - read_time_ + config_.read_latency;
  }
  return std::max(slot.readable, now + config_.buffer_latency);
}

void Dimm::store(std::uint64_t offset, Sender& sender) {
  waiting_.push_back({offset, &sender});
  if (!stalled_) take_stores();
}

void Dimm::take_stores() {
  const std::uint64_t whole = (std::uint64_t{1} << config_.line / kStore) - 1;
  stalled_ = false;
  while (!waiting_.empty()) {
    // No more lines can wait for the media than the buffer holds.
    const Time room = writing_until_ - config_.buffer_lines * write_time_;
    if (room > events_.now()) {
      stalled_ = true;
      return events_.at<&Dimm::take_stores>(room, *this);
    }
    std::swap(waiting_[random_.below(waiting_.size())], waiting_.back());
    const Store store = waiting_.back();
    waiting_.pop_back();
    Slot& slot = slot_for(store.offset);
    lines_dirtied_ += slot.dirty == 0 ? 1 : 0;
    slot.dirty |= std::uint64_t{1} << store.offset % config_.line / kStore;
    if (slot.dirty == whole) write_back(slot);
    events_.at<&Sender::store_taken>(events_.now() + config_.store_latency, *store.sender);
  }
}

}  // namespace peerlane::models
