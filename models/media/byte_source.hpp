#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace peerlane::models {

/// Fills `data` with the bytes at an offset. Any offset and length will do.
using ByteSource = std::function<void(std::uint64_t offset, std::span<std::byte> data)>;

/// A host file or block device, read as it is needed and never written. Zeros follow its end.
/// Throws InputError when it cannot be read, or is longer than `capacity`.
ByteSource file_source(const std::string& path, std::uint64_t capacity);

}  // namespace peerlane::models
