#pragma once

#include <memory>
#include <vector>

#include "models/core/arena.hpp"

namespace peerlane::models {

/// Objects that are reused, the latest first, and live as long as the pool. One that comes back
/// keeps the state that it was given back with.
template <class T>
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (T* object : all_) std::destroy_at(object);
  }

  template <class... Arguments>
  T& take(Arguments&&... arguments) {
    if (spares_ == 0) [[unlikely]]
      return make(std::forward<Arguments>(arguments)...);
    return *free_[--spares_];
  }

  void give_back(T& object) { free_[spares_++] = &object; }

  [[nodiscard]] std::size_t in_use() const { return all_.size() - spares_; }
  /// In the order of their making, whether in use or not.
  [[nodiscard]] const std::vector<T*>& all() const { return all_; }

 private:
  template <class... Arguments>
  [[gnu::noinline]] T& make(Arguments&&... arguments) {
    free_.push_back(nullptr);
    return *all_.emplace_back(new (arena_.allocate(sizeof(T)))
                                  T(std::forward<Arguments>(arguments)...));
  }

  Arena arena_;
  std::vector<T*> all_;
  std::vector<T*> free_;  ///< It has room for all, and the first `spares_` are free.
  std::size_t spares_ = 0;
};

/// A first-in, first-out line of objects that have a member `T* next`.
template <class T>
class Line {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] T& front() const { return *first_; }
  [[nodiscard]] T& back() const { return *last_; }

  void push(T& object) {
    object.next = nullptr;
    (empty() ? first_ : last_->next) = &object;
    last_ = &object;
  }

  T& pop() {
    T& object = *first_;
    first_ = object.next;
    return object;
  }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

}  // namespace peerlane::models
