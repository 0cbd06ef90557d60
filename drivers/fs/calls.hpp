#pragma once

#include "drivers/fs/messages.hpp"

namespace peerlane::fs {

/// The calls of one client, on a GPU or a CPU. Each blocks until it is done. Paths start at the
/// root, with or without a slash, and may not hold "..".
///
/// A Port has `window()` slots: `post(slot, request)` starts a call, `await(slot)` ends it, and
/// `paths()` is memory that the server can read.
template <class Port>
class Calls : public Port {
 public:
  using Port::Port;

  /// Makes an empty file and opens it. The name must be free.
  PEERLANE_DEVICE Reply create(const char* path, Layout layout = Layout::striped) {
    return by_path({.call = Call::create, .layout = layout}, path);
  }
  PEERLANE_DEVICE Reply make_directory(const char* path) {
    return by_path({.call = Call::make_directory}, path);
  }
  /// Also gives the kind and size, of a directory too.
  PEERLANE_DEVICE Reply open(const char* path) { return by_path({.call = Call::open}, path); }

  /// Reads less only at the end of the file. Holes read as zeros.
  PEERLANE_DEVICE Reply read(File file, std::uint64_t offset, void* data, std::uint64_t length) {
    return transfer(Call::read, file, offset, static_cast<std::byte*>(data), length);
  }
  /// After an error, `count` bytes from the start were written, and later chunks may have been.
  PEERLANE_DEVICE Reply write(File file, std::uint64_t offset, const void* data,
                              std::uint64_t length) {
    if (offset > kLargestFile || length > kLargestFile - offset) return {Error::too_large};
    return transfer(Call::write, file, offset, static_cast<std::byte*>(const_cast<void*>(data)),
                    length);
  }

  /// Opens a file and reads all of it, or as much as fits. A small one takes one round trip.
  PEERLANE_DEVICE Reply load(const char* path, void* data, std::uint64_t capacity) {
    auto* bytes = static_cast<std::byte*>(data);
    Reply reply = by_path(
        {.call = Call::load, .length = lesser<std::uint64_t>(capacity, kChunk), .data = bytes},
        path);
    const std::uint64_t wanted = lesser(reply.size, capacity);
    if (!reply || reply.count < kChunk || wanted <= kChunk) return reply;
    const Reply rest = read(reply.file, kChunk, bytes + kChunk, wanted - kChunk);
    reply.error = rest.error;
    reply.count += rest.count;
    return reply;
  }

  PEERLANE_DEVICE Reply truncate(File file, std::uint64_t size) {
    if (size > kLargestFile) return {Error::too_large};
    return call({.call = Call::truncate, .file = file, .offset = size});
  }
  /// A file replaces a file, and a directory an empty directory.
  PEERLANE_DEVICE Reply rename(const char* from, const char* to) {
    return by_path({.call = Call::rename}, from, to);
  }
  /// Removes a file or an empty directory.
  PEERLANE_DEVICE Reply unlink(const char* path) { return by_path({.call = Call::unlink}, path); }

  /// Gives some entries, in no order. Call it with each reply's cursor until that is zero.
  PEERLANE_DEVICE Reply list(const char* path, Listed* entries, std::uint64_t capacity,
                             std::uint64_t cursor = 0) {
    if (capacity == 0) return {Error::bad_request};
    return by_path({.call = Call::list,
                    .offset = cursor,
                    .length = lesser(capacity, kChunk / sizeof(Listed)) * sizeof(Listed),
                    .data = reinterpret_cast<std::byte*>(entries)},
                   path);
  }

  /// Makes every call that has returned durable, for all files and clients.
  PEERLANE_DEVICE Reply sync() { return call({.call = Call::sync}); }

 private:
  PEERLANE_DEVICE Reply call(const Request& request) {
    this->post(0, request);
    return this->await(0);
  }

  PEERLANE_OUTLINED Reply by_path(Request request, const char* first, const char* second = "") {
    if (!append(first, request.path_bytes) || !append(second, request.path_bytes))
      return {Error::bad_name};
    request.paths = &this->paths();
    return call(request);
  }

  PEERLANE_DEVICE bool append(const char* path, std::uint32_t& used) {
    for (std::uint32_t i = 0; i <= kLongestPath; ++i) {
      this->paths().text[used++] = path[i];
      if (path[i] == 0) return true;
    }
    return false;
  }

  /// Keeps a window of chunks in flight, which different workers serve.
  PEERLANE_OUTLINED Reply transfer(Call kind, File file, std::uint64_t offset, std::byte* data,
                                   std::uint64_t length) {
    offset = lesser(offset, kLargestFile);
    length = lesser(length, kLargestFile - offset);
    const auto piece = [&](std::uint64_t done) {
      return lesser(length - done, kChunk - (offset + done) % kChunk);
    };
    Reply total;
    bool ended = false;
    std::uint64_t sent = 0;
    for (std::uint64_t posted = 0, awaited = 0;;) {
      const bool more = posted == 0 || (sent < length && !ended);
      if (more && posted - awaited < this->window()) {
        this->post(posted++ % this->window(), {.call = kind,
                                               .file = file,
                                               .offset = offset + sent,
                                               .length = piece(sent),
                                               .data = data + sent});
        sent += piece(sent);
        continue;
      }
      if (awaited == posted) return total;
      const Reply reply = this->await(awaited++ % this->window());
      if (ended) continue;
      ended = !reply || reply.count < piece(total.count);
      total.error = reply.error;
      total.count += reply.count;
    }
  }
};

}  // namespace peerlane::fs
