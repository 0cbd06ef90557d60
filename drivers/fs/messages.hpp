#pragma once

// What clients and a server say to each other.

#include "drivers/fs/format.hpp"
#include "drivers/gpu/types.hpp"

namespace peerlane::fs {

enum class Error : std::uint8_t {
  none,
  not_found,
  exists,
  not_directory,
  is_directory,
  not_empty,
  bad_name,
  bad_request,
  stale,
  too_large,
  volume_full,
  table_full,
  no_mirror,
  corrupt,
  io,
};

/// In words, for messages.
const char* describe(Error error);

enum class Call : std::uint8_t {
  create,
  make_directory,
  open,
  load,
  read,
  write,
  truncate,
  rename,
  unlink,
  list,
  sync,
  leave,
};

inline constexpr std::uint32_t kLongestPath = 1024;

/// An open file. It holds no resource, so nothing closes it. It follows the file through renames,
/// and is stale once the file has been unlinked. Any client of the mount may use it.
struct File {
  Link inode = kNoLink;
  std::uint32_t serial = 0;
};

struct Listed {
  std::uint64_t size;
  Kind kind;
  Layout layout;
  std::array<char, kLongestName + 1> name;  ///< Ends with a zero.
};

struct alignas(16) Reply {
  PEERLANE_ANYWHERE explicit operator bool() const { return error == Error::none; }

  Error error = Error::none;
  Kind kind = Kind::none;  ///< From create, open and load, as are `file` and `size`.
  File file;
  std::uint64_t size = 0;    ///< Bytes of a file, or entries of a directory.
  std::uint64_t count = 0;   ///< Bytes moved, or entries listed.
  std::uint64_t cursor = 0;  ///< Where a listing goes on. Zero after its end.
};

/// The paths of a call, each ended by a zero.
struct alignas(16) Paths {
  std::array<char, 2 * (kLongestPath + 16)> text;
};

/// A transfer lies within one chunk.
struct alignas(16) Request {
  Call call{};
  Layout layout{};
  std::uint32_t path_bytes = 0;
  File file;
  std::uint64_t offset = 0;  ///< Also a new size, or a listing's cursor.
  std::uint64_t length = 0;  ///< Of `data`.
  std::byte* data = nullptr;
  const Paths* paths = nullptr;
};

/// One call in flight. Each counter has one writer and needs no read-modify-write, so client and
/// server may be on opposite sides of PCIe.
struct Cell {
  alignas(gpu::kCacheLine) std::uint64_t posted;
  Request request;
  alignas(gpu::kCacheLine) std::uint64_t answered;
  Reply reply;
};

}  // namespace peerlane::fs
