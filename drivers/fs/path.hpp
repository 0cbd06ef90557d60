#pragma once

#include "drivers/fs/messages.hpp"

namespace peerlane::fs {

/// One part of a path.
struct Name {
  /// The part after this one. It has no bytes at the end of the path. "." is passed over.
  [[nodiscard]] PEERLANE_ANYWHERE Name next() const {
    for (Name name{text + bytes};; name = {name.text + 1}) {
      while (*name.text == '/') ++name.text;
      while (name.text[name.bytes] != 0 && name.text[name.bytes] != '/') ++name.bytes;
      if (name.bytes != 1 || *name.text != '.') return name;
    }
  }

  [[nodiscard]] PEERLANE_ANYWHERE bool valid() const {
    return bytes <= kLongestName && (bytes != 2 || text[0] != '.' || text[1] != '.');
  }

  [[nodiscard]] PEERLANE_ANYWHERE bool names(const Record& entry) const {
    if (entry.name_bytes != bytes) return false;
    for (std::uint32_t i = 0; i < bytes; ++i) {
      if (entry.name[i] != text[i]) return false;
    }
    return true;
  }

  const char* text;
  std::uint32_t bytes = 0;
};

}  // namespace peerlane::fs
