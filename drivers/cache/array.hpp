#pragma once

#include <type_traits>

#include "drivers/cache/drive_store.hpp"

namespace peerlane::cache {
inline namespace PEERLANE_BUILD {

/// An element, or why there is none. The value is then zero.
template <class T>
struct Fetched {
  T value;
  Status status;
};

/// An array in a cache's store, which may be far larger than memory.
template <class T, class Backing = DriveCache>
class Array {
 public:
  PEERLANE_DEVICE Array(const Backing& cache, Extent<T> extent) : cache_(cache), extent_(extent) {}

  [[nodiscard]] PEERLANE_DEVICE std::uint64_t size() const { return extent_.size; }
  /// The elements in a line.
  [[nodiscard]] PEERLANE_DEVICE std::uint32_t line_size() const {
    return cache_.layout().line_bytes() / sizeof(T);
  }

  /// Pins the line of an element, as Cache::pin does. `team` is a Team or absent.
  template <class... Teams>
  [[nodiscard]] PEERLANE_DEVICE Pin pin(std::uint64_t index, Access access, Teams... team) const {
    if (index >= extent_.size) return Pin(cache_.fail({Fault::out_of_range}));
    return cache_.pin(extent_.address + index * sizeof(T), access, team...);
  }

  [[nodiscard]] PEERLANE_DEVICE Fetched<T> get(std::uint64_t index) const {
    const Pin line = pin(index, Access::read);
    return {line ? element(line, index) : T{}, line.status()};
  }

  PEERLANE_DEVICE Status set(std::uint64_t index, const T& value) const {
    const Pin line = pin(index, Access::write);
    if (line) element(line, index) = value;
    return line.status();
  }

  /// For kernels that leave failures to the host, whose `check` throws the first one.
  PEERLANE_DEVICE T operator[](std::uint64_t index) const { return get(index).value; }

  PEERLANE_DEVICE void prefetch(std::uint64_t index) const {
    if (index < extent_.size) cache_.prefetch(extent_.address + index * sizeof(T));
  }

  /// The element of that index, in its pinned line.
  [[nodiscard]] PEERLANE_DEVICE T& element(const Pin& line, std::uint64_t index) const {
    return reinterpret_cast<T*>(line.data())[index & (line_size() - 1)];
  }

 private:
  Backing cache_;
  Extent<T> extent_;
};

/// Points into an array, and keeps the line of the last element pinned, so that its neighbours cost
/// no lookup. A Handle<const T> reads. A Handle<T> may write, and marks each line dirty.
template <class T, class Backing = DriveCache>
class Handle {
 public:
  using Target = Array<std::remove_const_t<T>, Backing>;

  /// With a team, all its lanes call `at` together, with elements of the same line.
  PEERLANE_DEVICE explicit Handle(const Target& array, Team team = {0})
      : array_(array), team_(team) {}

  /// The element, until the next call. Null on a failure, which `status` names.
  PEERLANE_DEVICE T* at(std::uint64_t index) {
    const std::uint64_t first = align_down(index, array_.line_size());
    if (!line_ || first != first_ || index >= array_.size()) {
      constexpr Access kAccess = std::is_const_v<T> ? Access::read : Access::write;
      // A thread that waits for a slot while it holds one could starve the cache.
      line_.release();
      line_ = team_.lanes == 0 ? array_.pin(index, kAccess) : array_.pin(index, kAccess, team_);
      first_ = first;
    }
    return line_ ? &array_.element(line_, index) : nullptr;
  }

  /// How many elements lie side by side in memory, from the one of that index on.
  [[nodiscard]] PEERLANE_DEVICE std::uint32_t run(std::uint64_t index) const {
    return lesser(array_.size(), align_up(index + 1, array_.line_size())) - index;
  }

  PEERLANE_DEVICE Status status() const { return line_.status(); }
  PEERLANE_DEVICE void release() { line_.release(); }

 private:
  Target array_;
  Team team_;
  Pin line_;
  std::uint64_t first_ = 0;
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::cache
