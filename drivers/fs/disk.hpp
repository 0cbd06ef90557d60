#pragma once

#include <memory>
#include <span>
#include <string>

#include "drivers/fs/format.hpp"

namespace peerlane::fs {

/// The blocks of a volume, as host code reaches them. Failures throw.
class Disk {
 public:
  virtual ~Disk() = default;

  /// For messages.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::uint64_t bytes() const = 0;
  virtual void read(std::uint32_t first, std::span<Block> blocks) = 0;
  virtual void write(std::uint32_t first, std::span<const Block> blocks) = 0;
  /// Makes the writes so far durable.
  virtual void flush() = 0;
};

enum class Mode : std::uint8_t { read, write };

/// An image file, locked against other writers. Throws InputError, also for its later failures.
std::unique_ptr<Disk> open_image_file(const std::string& path, Mode mode);

/// A new, sparse image file. It takes the place of `path` with its first flush.
std::unique_ptr<Disk> create_image_file(const std::string& path, std::uint64_t bytes);

}  // namespace peerlane::fs
