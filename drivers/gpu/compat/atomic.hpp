#pragma once

// libcu++'s atomics, for users' files in the simulator. Only kernels may operate on them.

#include "drivers/gpu/device.hpp"

// NOLINTBEGIN(readability-identifier-naming, google-explicit-constructor): as in libcu++.
namespace cuda {

enum thread_scope {
  thread_scope_thread,
  thread_scope_block,
  thread_scope_device,
  thread_scope_system
};

using memory_order = ::peerlane::gpu::Order;
inline constexpr memory_order memory_order_relaxed = memory_order::relaxed;
inline constexpr memory_order memory_order_consume = memory_order::acquire;
inline constexpr memory_order memory_order_acquire = memory_order::acquire;
inline constexpr memory_order memory_order_release = memory_order::release;
inline constexpr memory_order memory_order_acq_rel = memory_order::acq_rel;
inline constexpr memory_order memory_order_seq_cst = memory_order::seq_cst;

inline namespace PEERLANE_BUILD {
namespace detail {

namespace gpu = ::peerlane::gpu;
using gpu::Site;

constexpr gpu::Scope scope_of(thread_scope scope) {
  if (scope == thread_scope_system) return gpu::Scope::system;
  return scope == thread_scope_device ? gpu::Scope::device : gpu::Scope::block;
}

template <class T>
using Bits = gpu::builtins::Bits<T>;

/// A value of under four bytes has a word to itself.
template <class T>
constexpr Bits<T> to_bits(T value) {
  if constexpr (sizeof(T) < 4) return static_cast<Bits<T>>(value) & ((1U << 8 * sizeof(T)) - 1);
  if constexpr (sizeof(T) >= 4) return ::std::bit_cast<Bits<T>>(value);
}
template <class T>
T from_bits(Bits<T> bits) {
  if constexpr (sizeof(T) < 4) return static_cast<T>(bits);
  if constexpr (sizeof(T) >= 4) return ::std::bit_cast<T>(bits);
}

/// The operations on the word that `Self::word` gives.
template <class Self, class T, thread_scope Scope>
class Operations {
 public:
  T load(memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return from_bits<T>(gpu::load(word(), order, kScope, site));
  }
  void store(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    gpu::store(word(), to_bits(value), order, kScope, site);
  }
  T exchange(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return update(gpu::Update::exchange, value, order, site);
  }
  bool compare_exchange_strong(T& expected, T desired, memory_order order = memory_order_seq_cst,
                               memory_order /*failure*/ = {}, Site site = Site::here()) const {
    const Bits<T> wanted = to_bits(expected);
    const Bits<T> seen =
        gpu::compare_exchange(word(), wanted, to_bits(desired), order, kScope, site);
    if (seen != wanted) expected = from_bits<T>(seen);
    return seen == wanted;
  }
  bool compare_exchange_weak(T& expected, T desired, memory_order order = memory_order_seq_cst,
                             memory_order failure = {}, Site site = Site::here()) const {
    return compare_exchange_strong(expected, desired, order, failure, site);
  }

  T fetch_add(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    if constexpr (kWhole) return update(gpu::Update::add, value, order, site);
    return change([=](T old) { return old + value; }, order, site);
  }
  T fetch_sub(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return fetch_add(static_cast<T>(T{} - value), order, site);
  }
  T fetch_and(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return update(gpu::Update::bit_and, value, order, site);
  }
  T fetch_or(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return update(gpu::Update::bit_or, value, order, site);
  }
  T fetch_xor(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return update(gpu::Update::bit_xor, value, order, site);
  }
  T fetch_min(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return change([=](T old) { return ::peerlane::lesser(old, value); }, order, site);
  }
  T fetch_max(T value, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    return change([=](T old) { return ::peerlane::greater(old, value); }, order, site);
  }

  void wait(T old, memory_order order = memory_order_seq_cst, Site site = Site::here()) const {
    while (to_bits(load(order, site)) == to_bits(old)) {
    }
  }
  void notify_one() const {}
  void notify_all() const {}

  operator T() const { return load(); }
  T operator++() const { return fetch_add(1) + 1; }
  T operator--() const { return fetch_sub(1) - 1; }
  T operator++(int) const { return fetch_add(1); }
  T operator--(int) const { return fetch_sub(1); }
  T operator+=(T value) const { return fetch_add(value) + value; }
  T operator-=(T value) const { return fetch_sub(value) - value; }

 private:
  static constexpr gpu::Scope kScope = scope_of(Scope);
  static constexpr bool kWhole = ::std::is_integral_v<T> && sizeof(T) >= 4;

  Bits<T>& word() const { return static_cast<const Self*>(this)->word(); }
  T update(gpu::Update kind, T value, memory_order order, Site site) const {
    return from_bits<T>(gpu::update(word(), kind, to_bits(value), order, kScope, site));
  }
  template <class Change>
  T change(Change changed, memory_order order, Site site) const {
    T old = load(memory_order_relaxed, site);
    while (!compare_exchange_strong(old, static_cast<T>(changed(old)), order, {}, site)) {
    }
    return old;
  }
};

}  // namespace detail

template <class T, thread_scope Scope = thread_scope_system>
class atomic : public detail::Operations<atomic<T, Scope>, T, Scope> {
 public:
  atomic() = default;
  constexpr atomic(T value) : word_(detail::to_bits(value)) {}
  atomic(const atomic&) = delete;
  atomic& operator=(T value) {
    this->store(value);
    return *this;
  }
  detail::Bits<T>& word() const { return word_; }

 private:
  mutable detail::Bits<T> word_;
};

template <class T, thread_scope Scope = thread_scope_system>
class atomic_ref : public detail::Operations<atomic_ref<T, Scope>, T, Scope> {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "the simulator's atomic_ref takes 4 or 8 bytes");

 public:
  explicit atomic_ref(T& value) : word_(reinterpret_cast<detail::Bits<T>*>(&value)) {}
  atomic_ref& operator=(T value) {
    this->store(value);
    return *this;
  }
  detail::Bits<T>& word() const { return *word_; }

 private:
  detail::Bits<T>* word_;
};

inline void atomic_thread_fence(memory_order order, thread_scope scope = thread_scope_system,
                                detail::Site site = detail::Site::here()) {
  detail::gpu::fence(order, detail::scope_of(scope), site);
}

}  // namespace PEERLANE_BUILD

namespace std {
using ::cuda::atomic;
using ::cuda::atomic_ref;
using ::cuda::atomic_thread_fence;
using ::cuda::memory_order;
using ::cuda::memory_order_acq_rel;
using ::cuda::memory_order_acquire;
using ::cuda::memory_order_relaxed;
using ::cuda::memory_order_release;
using ::cuda::memory_order_seq_cst;
}  // namespace std
}  // namespace cuda
// NOLINTEND(readability-identifier-naming, google-explicit-constructor)
