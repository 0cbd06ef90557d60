#include "models/pmem/dimm.hpp"

namespace peerlane::models {

Dimm::Dimm(Context& context, const std::string& name, const PmemConfig& config)
    : events_(context.events),
      config_(config),
      buffer_{config, context.random(name)},
      read_time_(config.read_bandwidth.time_for(config.line)),
      write_time_(config.write_bandwidth.time_for(config.line)) {
  context.meters.add(name, "media", media_);
}

Dimm::Slot& Dimm::Buffer::slot_for(std::uint64_t offset) {
  const std::uint64_t line = offset / config.line;
  ++uses;
  for (Slot& slot : slots) {
    if (slot.line != line) continue;
    slot.last_use = uses;
    return slot;
  }
  if (slots.size() < config.buffer_lines) return slots.emplace_back(Slot{line, uses});
  Slot& one = slots[random.below(slots.size())];
  Slot& other = slots[random.below(slots.size())];
  Slot& victim = one.last_use < other.last_use ? one : other;
  write_backs += victim.dirty != 0 ? 1 : 0;
  return victim = {line, uses};
}

Dimm::Sender& Dimm::Buffer::take_store() {
  std::swap(waiting[random.below(waiting.size())], waiting.back());
  const Store store = waiting.back();
  waiting.pop_back();
  Slot& slot = slot_for(store.offset);
  lines_dirtied += slot.dirty == 0 ? 1 : 0;
  slot.dirty |= std::uint64_t{1} << store.offset % config.line / kStore;
  if (slot.dirty == (std::uint64_t{1} << config.line / kStore) - 1) {
    slot.dirty = 0;
    ++write_backs;
  }
  return *store.sender;
}

std::uint64_t Dimm::media_write_bytes() const {
  // With DDIO, megabytes that count as written may still wait.
  Buffer drained = buffer_;
  while (!drained.waiting.empty()) drained.take_store();
  return drained.lines_dirtied * config_.line;
}

void Dimm::start_write_backs() {
  for (; buffer_.write_backs != 0; --buffer_.write_backs)
    writing_until_ = media_.reserve(events_.now(), write_time_);
}

Time Dimm::load(std::uint64_t offset) {
  const Time now = events_.now();
  Slot& slot = buffer_.slot_for(offset);
  start_write_backs();
  if (slot.readable == kNever) {
    media_.reserve(now, read_time_);
    // A write that is under way is not interrupted.
    const Time blocked = now < writing_until_ ? write_time_ / 2 : Time{};
    slot.readable = reads_.reserve(now, blocked + read_time_) - read_time_ + config_.read_latency;
  }
  return std::max(slot.readable, now + config_.buffer_latency);
}

void Dimm::store(std::uint64_t offset, Sender& sender) {
  buffer_.waiting.push_back({offset, &sender});
  if (!stalled_) take_stores();
}

void Dimm::take_stores() {
  stalled_ = false;
  while (!buffer_.waiting.empty()) {
    // No more lines can wait for the media than the buffer holds.
    const Time room = writing_until_ - config_.buffer_lines * write_time_;
    if (room > events_.now()) {
      stalled_ = true;
      return events_.at<&Dimm::take_stores>(room, *this);
    }
    Sender& sender = buffer_.take_store();
    start_write_backs();
    events_.at<&Sender::store_taken>(events_.now() + config_.store_latency, sender);
  }
}

}  // namespace peerlane::models
