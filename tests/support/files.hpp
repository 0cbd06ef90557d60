#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace peerlane::test {

/// Public reference files, which lie beside the checkout and may be absent.
inline std::filesystem::path shared_dir() {
  return std::filesystem::path(PEERLANE_SOURCE_DIR).parent_path() / "shared";
}

#define PEERLANE_NEEDS_SHARED_FILES()                           \
  if (!std::filesystem::exists(::peerlane::test::shared_dir())) \
  GTEST_SKIP() << "needs the shared files"

/// Whether `./dev test --full` asked for the whole of each long campaign.
inline bool full_campaign() {
  return std::getenv("PEERLANE_FULL") != nullptr;
}

/// A folder that lasts as long as this object.
class ScratchDir {
 public:
  ScratchDir() : ScratchDir(std::filesystem::temp_directory_path()) {}
  explicit ScratchDir(const std::filesystem::path& parent) {
    std::string name = parent / "peerlane-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;
  ~ScratchDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Writes a file and returns its path.
  std::string write(std::string_view name, std::string_view contents) const {
    const std::filesystem::path file = path_ / name;
    std::ofstream(file, std::ios::binary) << contents;
    return file;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace peerlane::test
