// This is compiled only for CPU threads.

#include "sim/backends/file/checker.hpp"
#include "sim/checks/scoreboard.hpp"

namespace peerlane::sim::file {

std::unique_lock<std::mutex> Checker::take_turn() {
  return layout_.buckets == nullptr ? std::unique_lock<std::mutex>() : std::unique_lock(turn_);
}

void Checker::fill(std::byte* data, std::uint64_t offset, std::uint64_t length,
                   std::uint64_t number) const {
  Scoreboard(layout_).fill(data, offset, length, number);
}

void Checker::poison(std::byte* frame, std::uint64_t length) {
  Scoreboard::poison(frame, length);
}

std::uint64_t Checker::begin_write(std::uint64_t offset, std::uint64_t length,
                                   std::uint64_t number) {
  const auto turn = take_turn();
  return Scoreboard(layout_).begin_write(offset, length, number);
}

void Checker::end_write(std::uint64_t offset, std::uint64_t length, std::uint64_t ticket) {
  const auto turn = take_turn();
  Scoreboard(layout_).end_write(offset, length, ticket);
}

Checker::Read Checker::begin_read() {
  const auto turn = take_turn();
  const Scoreboard::Read read = Scoreboard(layout_).begin_read();
  return {read.began, read.epoch};
}

void Checker::abandon_read(const Read& read) {
  const auto turn = take_turn();
  Scoreboard(layout_).abandon_read({read.began, read.epoch});
}

std::uint64_t Checker::check(const Read& read, const std::byte* data, std::uint64_t offset,
                             std::uint64_t length, std::uint64_t request) {
  const auto turn = take_turn();
  return Scoreboard(layout_).check({read.began, read.epoch}, data, offset, length, request);
}

}  // namespace peerlane::sim::file
