#include "models/checks/shadow.hpp"

// The linker puts these around the program's variables.
extern "C" char __data_start[], _end[];

namespace peerlane::models {

Shadow::Shadow() {
  add({forever_, __data_start},
      reinterpret_cast<std::uintptr_t>(_end) - reinterpret_cast<std::uintptr_t>(__data_start),
      false);
}

void Shadow::add(const std::shared_ptr<const void>& memory, std::size_t bytes, bool in_host) {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.get());
  const std::uintptr_t end = start + align_up(std::max<std::size_t>(bytes, 1), 8);
  for (auto old = regions_.upper_bound(start); old != regions_.end() && old->second.start < end;)
    old = regions_.erase(old);
  regions_[end] = {start, end, in_host, memory};
  latest_ = nullptr;
}

Shadow::Region* Shadow::find(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (latest_ == nullptr || address < latest_->start || address >= latest_->end) {
    const auto found = regions_.upper_bound(address);
    if (found == regions_.end() || found->second.start > address) return nullptr;
    latest_ = &found->second;
  }
  return latest_->alive.expired() ? nullptr : latest_;
}

Shadow::Cell& Shadow::cell_at(Region& region, std::uintptr_t address) {
  auto& chunk = region.chunks[address / 512];
  if (chunk == nullptr) chunk = std::make_unique<std::array<Cell, 64>>();
  return (*chunk)[address / 8 % 64];
}

std::uint16_t Shadow::number_of(const Place& place) {
  std::uint16_t& number = place_numbers_[reinterpret_cast<std::uintptr_t>(place.where) +
                                         (static_cast<std::uint64_t>(place.line) << 48)];
  if (number == 0 && places_.size() <= UINT16_MAX) {
    number = places_.size();
    places_.push_back(place);
  }
  return number;
}

}  // namespace peerlane::models
