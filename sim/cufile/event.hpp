#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

// The record of a program's cuFile calls: a header line, then one event a line, as in
// "read pid=7 tid=8 begin=100 end=180 size=4096". A field that is zero is left out.
namespace peerlane::cufile {

inline constexpr std::string_view kRecordHeader = "peerlane cufile record 1";
/// Names the file that the library appends to. Without it, nothing is recorded.
inline constexpr const char* kRecordVariable = "PEERLANE_CUFILE_RECORD";

enum class EventKind : std::uint8_t {
  start,     ///< A thread or process began; `parent_*` and `born` name the spawn.
  exit,      ///< It ended.
  spawn,     ///< It made a thread or forked.
  join,      ///< It waited for the thread `id`.
  sync,      ///< It waited for the stream `id`, in the CUDA stand-in.
  settings,  ///< The driver opened, or a property changed.
  call,      ///< A cuFile call that has no kind of its own.
  handle,    ///< It registered `file`, which had `size` bytes.
  buffer,    ///< It registered a buffer of `size` bytes.
  release,   ///< It deregistered one.
  read,      ///< With a `ticket`, part of that submission; otherwise a blocking call.
  write,
  submit,  ///< It handed requests to `batch` or `stream`; with a `count`, it waited for them.
  reap,    ///< It took `count` completions from `batch`.
};

inline constexpr std::array<std::string_view, 14> kEventNames = {
    "start",  "exit",   "spawn",   "join", "sync",  "settings", "call",
    "handle", "buffer", "release", "read", "write", "submit",   "reap"};

/// Times are nanoseconds of the monotonic clock.
struct Event {
  EventKind kind = EventKind::call;
  std::uint64_t pid = 0, tid = 0, begin = 0, end = 0;
  std::uint64_t gap = 0;    ///< Time in the program's own code since this thread's last event.
  std::uint64_t slept = 0;  ///< Whether the thread blocked during the gap.
  std::uint64_t id = 0, parent_pid = 0, parent_tid = 0, born = 0;
  std::uint64_t file = 0, offset = 0, size = 0, gpu = 0;
  std::uint64_t host = 0;        ///< The buffer is host memory.
  std::uint64_t registered = 0;  ///< The buffer is registered.
  std::uint64_t aligned = 0;     ///< Offsets, size and buffer are multiples of 4096.
  std::uint64_t buffered = 0;    ///< The file was opened without O_DIRECT.
  std::uint64_t error = 0;
  std::uint64_t ticket = 0, batch = 0, stream = 0, count = 0;
  std::uint64_t split = 0, pool = 0, piece = 0;  ///< Settings, in bytes.
  std::uint64_t force_compat = 0, forbid_compat = 0;
  std::string path;

  bool operator==(const Event&) const = default;
};

struct EventField {
  std::string_view name;
  std::uint64_t Event::*member;
};

inline constexpr std::array<EventField, 28> kEventFields = {{
    {"pid", &Event::pid},
    {"tid", &Event::tid},
    {"begin", &Event::begin},
    {"end", &Event::end},
    {"gap", &Event::gap},
    {"slept", &Event::slept},
    {"id", &Event::id},
    {"parent_pid", &Event::parent_pid},
    {"parent_tid", &Event::parent_tid},
    {"born", &Event::born},
    {"file", &Event::file},
    {"offset", &Event::offset},
    {"size", &Event::size},
    {"gpu", &Event::gpu},
    {"host", &Event::host},
    {"registered", &Event::registered},
    {"aligned", &Event::aligned},
    {"buffered", &Event::buffered},
    {"error", &Event::error},
    {"ticket", &Event::ticket},
    {"batch", &Event::batch},
    {"stream", &Event::stream},
    {"count", &Event::count},
    {"split", &Event::split},
    {"pool", &Event::pool},
    {"piece", &Event::piece},
    {"force_compat", &Event::force_compat},
    {"forbid_compat", &Event::forbid_compat},
}};

/// One line, with its end. In the path, blanks, '%' and all but printable ASCII become %XX.
inline std::string format_event(const Event& event) {
  std::string line(kEventNames.at(static_cast<std::size_t>(event.kind)));
  for (const auto& [name, member] : kEventFields) {
    if (event.*member == 0) continue;
    std::array<char, 20> digits{};
    char* const end = std::to_chars(digits.begin(), digits.end(), event.*member).ptr;
    line.append(" ").append(name).append("=").append(digits.data(), end);
  }
  if (!event.path.empty()) line += " path=";
  for (const char c : event.path) {
    const auto byte = static_cast<unsigned char>(c);
    constexpr std::string_view kHex = "0123456789ABCDEF";
    if (byte > ' ' && byte < 0x7f && c != '%') {
      line += c;
    } else {
      line += {'%', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  return line + '\n';
}

}  // namespace peerlane::cufile
