#pragma once

// The tree of directories. While State::names is shared no directory moves or goes away, so a walk
// holds only one directory's lock at a time.

#include "drivers/fs/files.hpp"
#include "drivers/fs/path.hpp"

namespace peerlane::fs {
inline namespace PEERLANE_BUILD {

class Names {
 public:
  PEERLANE_DEVICE Names(State& state, Files& files) : state_(state), table_(state), files_(files) {}

  PEERLANE_OUTLINED Reply open(const char* path) const {
    const Hold names(state_.names, Access::shared);
    const Place place = walk(path);
    return place.error != Error::none ? Reply{place.error} : look_up(place);
  }

  PEERLANE_OUTLINED Reply create(const char* path, Kind kind, Layout layout) const {
    if (layout != Layout::striped && state_.superblock.members < 2) return {Error::no_mirror};
    const Hold names(state_.names, Access::shared);
    const Place place = walk(path);
    if (place.error != Error::none) return {place.error};
    if (place.name.bytes == 0) return {Error::exists};
    const Hold gate(state_.gate, Access::shared);
    Reservation records(state_, kLevels + 2);
    if (!records) return {look_up(place) ? Error::exists : Error::table_full};

    // The records are made before the directory is locked, which other workers may be waiting for.
    const Link inode = records.take(kind);
    table_[inode].layout = layout;
    const Link entry = make_entry(place, inode, records);
    const std::uint32_t serial = kind == Kind::file ? add(state_.serials, 2) : 0;
    const Hold map(state_.inodes[place.directory].map, Access::exclusive);
    if (find(place) != nullptr) {
      table_.free(inode);
      table_.free(entry);
      return {Error::exists};
    }
    put(state_.inodes[inode].serial, serial);
    attach(place, entry, records);
    return {.kind = kind, .file = {inode, serial}};
  }

  PEERLANE_OUTLINED Reply unlink(const char* path) const {
    Link removed = kNoLink;
    Error error = remove(path, Access::shared, removed);
    if (error == Error::is_directory) error = remove(path, Access::exclusive, removed);
    if (removed != kNoLink) files_.destroy(removed);
    return {error};
  }

  PEERLANE_OUTLINED Reply rename(const char* from, const char* to) const {
    Link replaced = kNoLink;
    const Error error = move(from, to, replaced);
    if (replaced != kNoLink) files_.destroy(replaced);
    return {error};
  }

  /// A cursor is one more than a key, above the number of that key's entries already given.
  PEERLANE_OUTLINED Reply list(const char* path, std::uint64_t cursor, Listed* entries,
                               std::uint64_t capacity) const {
    constexpr std::uint32_t kRankBits = 24;
    const Hold names(state_.names, Access::shared);
    const Place place = walk(path);
    Reply reply = place.error != Error::none ? Reply{place.error} : look_up(place);
    if (!reply) return reply;
    if (reply.kind != Kind::directory) return {Error::not_directory};
    const Hold map(state_.inodes[reply.file.inode].map, Access::shared);
    const Trie trie(state_, reply.file.inode);
    std::uint64_t key = cursor == 0 ? 0 : (cursor >> kRankBits) - 1;
    for (Link link; (link = trie.first_from(key)) != kNoLink; ++key) {
      key = table_[link].key;
      for (std::uint64_t at = (key + 1) << kRankBits; link != kNoLink;
           link = table_[link].next, ++at) {
        if (at < cursor) continue;
        if (reply.count == capacity) {
          reply.cursor = at;
          return reply;
        }
        const Record& entry = table_[link];
        Listed& listed = entries[reply.count++];
        listed.size = look(table_[entry.target].inode.size);
        listed.kind = table_[entry.target].kind;
        listed.layout = table_[entry.target].layout;
        for (std::uint32_t i = 0; i <= entry.name_bytes; ++i) listed.name[i] = entry.name[i];
      }
    }
    return reply;
  }

 private:
  /// A name in a directory, which may be free. The root has no name.
  struct Place {
    Error error;
    Link directory;
    Name name;
    std::uint32_t key;
  };

  /// A path that leads through the directory `forbidden` is a bad request.
  PEERLANE_OUTLINED Place walk(const char* path, Link forbidden = kNoLink) const {
    for (Name name = Name{path}.next(); name.bytes != 0; name = name.next()) {
      if (!name.valid()) return {Error::bad_name};
    }
    Place place{Error::none, kRoot, Name{path}.next()};
    for (;;) {
      place.key = name_key(place.name.text, place.name.bytes, state_.superblock.id);
      const Name next = place.name.next();
      if (next.bytes == 0) return place;
      const Reply found = look_up(place);
      if (!found) return {found.error};
      if (found.kind != Kind::directory) return {Error::not_directory};
      if (found.file.inode == forbidden) return {Error::bad_request};
      place = {Error::none, found.file.inode, next};
    }
  }

  [[nodiscard]] PEERLANE_OUTLINED Reply look_up(const Place& place) const {
    const Hold map(state_.inodes[place.directory].map, Access::shared);
    Link inode = kRoot;
    if (place.name.bytes != 0) {
      const Link* link = find(place);
      if (link == nullptr) return {Error::not_found};
      inode = table_[*link].target;
    }
    return {.kind = table_[inode].kind,
            .file = {inode, look(state_.inodes[inode].serial)},
            .size = look(table_[inode].inode.size)};
  }

  /// The link to the place's entry, or null.
  [[nodiscard]] PEERLANE_OUTLINED Link* find(const Place& place) const {
    Link* link = Trie(state_, place.directory).find(place.key);
    for (; link != nullptr && *link != kNoLink; link = &table_[*link].next) {
      if (place.name.names(table_[*link])) return link;
    }
    return nullptr;
  }

  PEERLANE_OUTLINED Link make_entry(const Place& place, Link target, Reservation& records) const {
    const Link link = records.take(Kind::entry);
    Record& entry = table_[link];
    entry.target = target;
    entry.key = place.key;
    entry.name_bytes = place.name.bytes;
    for (std::uint32_t i = 0; i < place.name.bytes; ++i) entry.name[i] = place.name.text[i];
    return link;
  }

  PEERLANE_OUTLINED void attach(const Place& place, Link entry, Reservation& records) const {
    Link* link = &Trie(state_, place.directory).make(place.key, records);
    while (*link != kNoLink) link = &table_[*link].next;
    table_.set(*link, entry);
    count(place, 1);
  }

  PEERLANE_OUTLINED void detach(const Place& place) const {
    Link& link = *find(place);
    const Link entry = link;
    table_.set(link, table_[entry].next);
    table_.free(entry);
    Trie(state_, place.directory).prune(place.key);
    count(place, -1);
  }

  PEERLANE_DEVICE void count(const Place& place, std::int64_t change) const {
    std::uint64_t& size = table_[place.directory].inode.size;
    put(size, size + change);
    table_.changed(&size);
  }

  /// With shared access it leaves a directory alone, and says that it is one.
  PEERLANE_OUTLINED Error remove(const char* path, Access access, Link& removed) const {
    const Hold names(state_.names, access);
    const Place place = walk(path);
    if (place.error != Error::none) return place.error;
    if (place.name.bytes == 0) return Error::bad_name;
    const Hold gate(state_.gate, Access::shared);
    const Hold map(state_.inodes[place.directory].map, Access::exclusive);
    const Link* link = find(place);
    if (link == nullptr) return Error::not_found;
    const Link inode = table_[*link].target;
    if (table_[inode].kind == Kind::directory) {
      if (access == Access::shared) return Error::is_directory;
      if (table_[inode].inode.size != 0) return Error::not_empty;
    }
    detach(place);
    removed = inode;
    return Error::none;
  }

  PEERLANE_OUTLINED Error move(const char* from, const char* to, Link& replaced) const {
    // This keeps every other worker out of all directories.
    const Hold names(state_.names, Access::exclusive);
    const Place source = walk(from);
    if (source.error != Error::none) return source.error;
    if (source.name.bytes == 0) return Error::bad_name;
    const Reply moved = look_up(source);
    if (!moved) return moved.error;
    const Place target = walk(to, moved.file.inode);
    if (target.error != Error::none) return target.error;
    if (target.name.bytes == 0) return Error::bad_name;

    const Hold gate(state_.gate, Access::shared);
    if (const Reply old = look_up(target)) {
      if (old.file.inode == moved.file.inode) return Error::none;
      if (old.kind != moved.kind)
        return old.kind == Kind::directory ? Error::is_directory : Error::not_directory;
      if (old.kind == Kind::directory && old.size != 0) return Error::not_empty;
      table_.set(table_[*find(target)].target, moved.file.inode);
      replaced = old.file.inode;
    } else {
      Reservation records(state_, kLevels + 1);
      if (!records) return Error::table_full;
      attach(target, make_entry(target, moved.file.inode, records), records);
    }
    detach(source);
    return Error::none;
  }

  State& state_;
  Table table_;
  Files& files_;
};

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::fs
