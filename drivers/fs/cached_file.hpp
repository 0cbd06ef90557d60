#pragma once

#include "drivers/cache/array.hpp"
#include "drivers/fs/client.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

/// Keeps a cache's lines in the first `bytes` of one file. Misses and write-backs are calls of
/// whichever thread needs them, through its own client.
class FileStore {
 public:
  PEERLANE_DEVICE FileStore(Client& client, File file, std::uint64_t bytes, std::byte* lines)
      : client_(&client), file_(file), bytes_(bytes), lines_(lines) {}

  PEERLANE_OUTLINED nvme::Status read(const cache::Transfer& line) const {
    const Reply reply = client_->read(file_, line.address, lines_ + line.frame, part(line));
    for (std::uint64_t i = reply.count; i < line.bytes; ++i) lines_[line.frame + i] = std::byte{};
    return status_of(reply);
  }
  PEERLANE_OUTLINED nvme::Status write(const cache::Transfer& line) const {
    return status_of(client_->write(file_, line.address, lines_ + line.frame, part(line)));
  }
  PEERLANE_DEVICE nvme::Status flush() const { return status_of(client_->sync()); }

 private:
  [[nodiscard]] PEERLANE_DEVICE std::uint64_t part(const cache::Transfer& line) const {
    return lesser<std::uint64_t>(line.bytes, bytes_ - lesser(bytes_, line.address));
  }

  PEERLANE_DEVICE static nvme::Status status_of(const Reply& reply) {
    if (reply) return nvme::Status::success;
    return reply.error == Error::stale ? nvme::Status::bad_request : nvme::Status::internal_error;
  }

  Client* client_;
  File file_;
  std::uint64_t bytes_;
  std::byte* lines_;
};

using FileCache = cache::Cache<FileStore>;

/// A thread's view of a cache that holds one file of that size. The lines should lie in a buffer of
/// the server's. Other calls on the file see what the cache wrote only after its `flush`.
PEERLANE_DEVICE inline FileCache open_cache(const cache::Layout& layout, Client& client, File file,
                                            std::uint64_t bytes) {
  return {layout, FileStore(client, file, bytes, layout.data)};
}

/// The same file as an array.
template <class T>
PEERLANE_DEVICE cache::Array<T, FileCache> open_array(const cache::Layout& layout, Client& client,
                                                      File file, std::uint64_t bytes) {
  return {open_cache(layout, client, file, bytes), {0, bytes / sizeof(T)}};
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
