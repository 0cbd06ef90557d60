#pragma once

// Lists of file-system calls for GPU threads to make. Benchmarks, traces and tests are all scripts,
// so that the service is compiled into one kernel only.

#include "drivers/cache/layout.hpp"
#include "drivers/fs/layout.hpp"

namespace peerlane::sim {

/// The 8 bytes that a patterned file holds at a multiple of 8.
PEERLANE_ANYWHERE constexpr std::uint64_t file_word(std::uint32_t slot, std::uint64_t offset) {
  return mix((slot + 1) * kGolden + offset);
}

struct FileStep {
  enum class Way : std::uint8_t {
    plain,
    /// A write first fills its data with the slot's pattern, and a read compares with it.
    patterned,
    /// Through a cached array of 64-bit words, over a file of `data` bytes. A read sums `length`
    /// words from index `offset` into the reply's size, a write adds one to each, a sync flushes.
    cached,
  };

  fs::Call call{};
  fs::Layout layout{};
  Way way = Way::plain;
  std::uint32_t slot = 0;  ///< Of the file. A create, open or load that succeeds fills it.
  std::uint32_t path = 0;  ///< In the script's text, as is `second`.
  std::uint32_t second = 0;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;  ///< For a listing, in entries.
  std::uint64_t data = 0;    ///< In the arena.
  Nanoseconds earliest{};    ///< Since the client began.
  Nanoseconds think{};       ///< After the step before.
};

struct StepOutcome {
  fs::Reply reply;
  Nanoseconds start;
  Nanoseconds end;
  bool mismatch;
};

struct ScriptArguments {
  fs::Handle handle;
  cache::Layout cache;
  const FileStep* steps;
  const std::uint64_t* firsts;  ///< Client c makes the steps from firsts[c] up to firsts[c + 1].
  StepOutcome* outcomes;
  const char* text;
  fs::File* files;
  std::byte* arena;
  std::uint64_t* stop;
};

/// Makes a step's call with a client of either kind.
template <class Client>
PEERLANE_DEVICE fs::Reply perform(Client& client, const FileStep& step, const char* text,
                                  fs::File& file, std::byte* data) {
  const char* path = text + step.path;
  const auto keep = [&](const fs::Reply& reply) {
    if (reply) file = reply.file;
    return reply;
  };
  switch (step.call) {
    case fs::Call::create:
      return keep(client.create(path, step.layout));
    case fs::Call::make_directory:
      return client.make_directory(path);
    case fs::Call::open:
      return keep(client.open(path));
    case fs::Call::load:
      return keep(client.load(path, data, step.length));
    case fs::Call::read:
      return client.read(file, step.offset, data, step.length);
    case fs::Call::write:
      return client.write(file, step.offset, data, step.length);
    case fs::Call::truncate:
      return client.truncate(file, step.offset);
    case fs::Call::rename:
      return client.rename(path, text + step.second);
    case fs::Call::unlink:
      return client.unlink(path);
    case fs::Call::list:
      break;
    default:
      return client.sync();
  }
  // A step lists the whole directory, at most `offset` entries to a call.
  fs::Reply total;
  do {
    const fs::Reply page =
        client.list(path, reinterpret_cast<fs::Listed*>(data) + total.count,
                    lesser(step.offset, step.length - total.count), total.cursor);
    total = {.error = page.error, .count = total.count + page.count, .cursor = page.cursor};
  } while (total && total.cursor != 0);
  return total;
}

}  // namespace peerlane::sim
