#pragma once

// The table in the GPU's memory: its locks, its records, and which of its blocks have changed.

#include "drivers/fs/device.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

template <gpu::Word T>
PEERLANE_DEVICE T look(const T& word) {
  return gpu::load(word, Order::relaxed, Scope::device);
}
template <gpu::Word T>
PEERLANE_DEVICE void put(T& word, std::type_identity_t<T> value) {
  gpu::store(word, value, Order::relaxed, Scope::device);
}
/// Returns the old value. A negative amount subtracts.
template <gpu::Word T>
PEERLANE_DEVICE T add(T& word, std::int64_t amount) {
  return gpu::update(word, Update::add, static_cast<T>(amount), Order::relaxed, Scope::device);
}

enum class Access : std::uint8_t { shared, exclusive };

/// Holds a lock until it is destroyed or released.
class Hold {
 public:
  Hold() = default;
  PEERLANE_DEVICE Hold(Lock& lock, Access access) { take(lock, access); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  PEERLANE_DEVICE ~Hold() { release(); }

  PEERLANE_DEVICE void take(Lock& lock, Access access) {
    lock_ = &lock;
    step_ = access == Access::shared ? std::uint64_t{1} << 32 : 1;
    arrive(lock, step_);
  }

  PEERLANE_DEVICE void release() {
    if (lock_ != nullptr)
      gpu::update(lock_->departures, Update::add, step_, Order::release, Scope::device);
    lock_ = nullptr;
  }

 private:
  /// A sharer waits for the exclusive holders before it, and those wait for everyone.
  PEERLANE_OUTLINED static void arrive(Lock& lock, std::uint64_t step) {
    const std::uint64_t mask = step == 1 ? ~std::uint64_t{0} : 0xffffffff;
    const std::uint64_t before = add(lock.arrivals, static_cast<std::int64_t>(step));
    gpu::wait(gpu::equals(lock.departures, before & mask, Scope::device, mask));
  }

  Lock* lock_ = nullptr;
  std::uint64_t step_ = 0;
};

/// Whatever changes a record, or takes or frees one, holds the gate shared.
class Table {
 public:
  PEERLANE_DEVICE explicit Table(State& state) : state_(state) {}

  [[nodiscard]] PEERLANE_DEVICE Block& block(std::uint32_t index) const {
    return reinterpret_cast<Block*>(state_.table.data)[index];
  }
  PEERLANE_DEVICE Record& operator[](Link link) const {
    return block(link / kRecordsPerBlock).records[link % kRecordsPerBlock];
  }

  /// Enters the block that holds this address in the open transaction.
  PEERLANE_OUTLINED void changed(const void* address) const {
    const std::uint32_t index =
        (static_cast<const std::byte*>(address) - state_.table.data) / kBlock;
    if (gpu::update(state_.is_dirty[index], Update::exchange, 1, Order::relaxed, Scope::device) ==
        0)
      state_.dirty_blocks[add(state_.dirty_count, 1)] = index;
  }

  PEERLANE_DEVICE void set(Link& link, Link value) const {
    link = value;
    changed(&link);
  }

  /// Returns a record's bit. Its bytes stay as they are, since nothing reaches them.
  PEERLANE_OUTLINED void free(Link link) const {
    gpu::update(state_.record_bits[link / 32], Update::bit_and, ~(1U << link % 32), Order::release,
                Scope::device);
    add(state_.counters.used_records, -1);
  }

 private:
  State& state_;
};

/// Records set aside before a change begins, so that it cannot fail half way.
class Reservation {
 public:
  PEERLANE_DEVICE Reservation(State& state, std::uint32_t count)
      : state_(state), left_(count), used_(add(state.counters.used_records, count) + count) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  PEERLANE_DEVICE ~Reservation() {
    if (left_ != 0) add(state_.counters.used_records, -std::int64_t{left_});
  }

  PEERLANE_DEVICE explicit operator bool() const { return used_ <= capacity(); }

  /// A zeroed record of that kind, already in the open transaction.
  PEERLANE_OUTLINED Link take(Kind kind) {
    --left_;
    for (;; used_ = look(state_.counters.used_records)) {
      // The part of the table that was ever used, which a mount reads, stays near twice the need.
      const Link link = add(state_.record_cursor, 1) % lesser(capacity(), 2 * used_ + 64);
      const std::uint32_t bit = 1U << link % 32;
      const std::uint32_t before = gpu::update(state_.record_bits[link / 32], Update::bit_or, bit,
                                               Order::acquire, Scope::device);
      if (before == ~0U) add(state_.record_cursor, 31 - link % 32);
      if ((before & bit) != 0) continue;
      const Table table(state_);
      copy_bytes(reinterpret_cast<std::byte*>(&table[link]), nullptr, sizeof(Record));
      table[link].kind = kind;
      table.changed(&table[link]);
      return link;
    }
  }

 private:
  [[nodiscard]] PEERLANE_DEVICE std::uint64_t capacity() const {
    return std::uint64_t{state_.superblock.table_blocks} * kRecordsPerBlock;
  }

  State& state_;
  std::uint32_t left_;
  std::uint64_t used_;
};

/// The entries of a directory or the extents of a file. The caller holds the inode's `map`.
class Trie {
 public:
  PEERLANE_DEVICE Trie(State& state, Link inode) : table_(state), root_(table_[inode].inode.root) {}

  /// The link to the chain of that key, or null.
  [[nodiscard]] PEERLANE_OUTLINED Link* find(std::uint32_t key) const {
    Link* link = &root_;
    for (std::uint32_t level = 0; look(*link) != kNoLink; ++level) {
      Record& record = table_[*link];
      if (record.kind != Kind::index) return record.key == key ? link : nullptr;
      link = &record.children[digit(key, level)];
    }
    return nullptr;
  }

  /// The same, or an empty link where the chain belongs. It takes up to kLevels records.
  PEERLANE_OUTLINED Link& make(std::uint32_t key, Reservation& records) const {
    Link* link = &root_;
    for (std::uint32_t level = 0; look(*link) != kNoLink; ++level) {
      if (const Record& leaf = table_[*link]; leaf.kind != Kind::index) {
        if (leaf.key == key) break;
        const Link index = records.take(Kind::index);
        table_[index].children[digit(leaf.key, level)] = *link;
        table_.set(*link, index);
      }
      link = &table_[*link].children[digit(key, level)];
    }
    return *link;
  }

  /// Frees the indices on the way to a key that have nothing below them any more.
  PEERLANE_OUTLINED void prune(std::uint32_t key) const {
    for (;;) {
      Link* lowest = nullptr;
      Link* link = &root_;
      for (std::uint32_t level = 0; *link != kNoLink; ++level) {
        if (table_[*link].kind != Kind::index) return;
        lowest = link;
        link = &table_[*link].children[digit(key, level)];
      }
      if (lowest == nullptr) return;
      for (const Link child : table_[*lowest].children) {
        if (child != kNoLink) return;
      }
      table_.free(*lowest);
      table_.set(*lowest, kNoLink);
    }
  }

  /// The chain with the least key from `key` on, or no link.
  [[nodiscard]] PEERLANE_OUTLINED Link first_from(std::uint64_t key) const {
    while (key >> 32 == 0) {
      Link link = look(root_);
      std::uint32_t level = 0;
      for (; link != kNoLink && table_[link].kind == Kind::index; ++level) {
        const auto& children = table_[link].children;
        while (children[digit(key, level)] == kNoLink && digit(key, level) + step(level) < kFanOut)
          key = after(key, level + 1);
        link = children[digit(key, level)];
      }
      if (link != kNoLink && table_[link].key >= key) return link;
      key = after(key, level);
    }
    return kNoLink;
  }

 private:
  /// The last level has two bits of the key left, so it uses every sixteenth child.
  PEERLANE_DEVICE static std::uint32_t step(std::uint32_t level) {
    return level == kLevels - 1 ? 16 : 1;
  }
  /// The least key that differs from this one within its first `levels` digits.
  PEERLANE_DEVICE static std::uint64_t after(std::uint64_t key, std::uint32_t levels) {
    const std::uint32_t shift = 32 - lesser(6 * levels, 32U);
    return ((key >> shift) + 1) << shift;
  }

  Table table_;
  Link& root_;
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
