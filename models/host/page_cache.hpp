#pragma once

#include <cstdint>
#include <list>
#include <map>

namespace peerlane::models {

/// Which pages of which files are in host memory. The least recently used go first, in runs of 64
/// pages. It holds no bytes, and no page is ever dirty.
class PageCache {
 public:
  static constexpr std::uint64_t kPage = 4096;

  struct Range {
    std::uint64_t offset = 0, length = 0;
    bool operator==(const Range&) const = default;
  };

  explicit PageCache(std::uint64_t capacity) : capacity_(capacity / kPage) {}

  /// The whole pages from the first that is absent to the last. The others count as used.
  Range missing(std::uint64_t file, Range range);
  void insert(std::uint64_t file, Range range);
  void drop(std::uint64_t file, Range range);

  [[nodiscard]] std::uint64_t bytes() const { return pages_ * kPage; }

 private:
  using Key = std::pair<std::uint64_t, std::uint64_t>;  ///< File and run.
  struct Run {
    Key key;
    std::uint64_t present = 0;
  };

  template <class Visit>
  void for_each_run(std::uint64_t file, Range range, Visit visit);
  void set(Run& run, std::uint64_t present);

  std::uint64_t capacity_;
  std::uint64_t pages_ = 0;
  std::list<Run> by_age_;  ///< The oldest first.
  std::map<Key, std::list<Run>::iterator> runs_;
};

}  // namespace peerlane::models
