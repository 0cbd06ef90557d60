#pragma once

// A reference file system, and random calls with what it answers to them.

#include <map>
#include <memory>
#include <string>

#include "sim/fs/runner.hpp"

namespace peerlane::test {

/// Writes take their data from here. It lies at the start of the arena.
inline const std::string& noise() {
  static const std::string bytes = [] {
    std::string made(kMiB, '\0');
    Random random(7);
    for (std::size_t at = 0; at < made.size(); at += 8)
      *reinterpret_cast<std::uint64_t*>(&made[at]) = random.next();
    return made;
  }();
  return bytes;
}

struct Expected {
  fs::Error error = fs::Error::none;
  std::uint64_t size = 0;
  std::string data;  ///< What is read, or the names that are listed, each followed by a slash.
};

/// Hashes of files by their paths. A directory has zero.
using Snapshot = std::map<std::string, std::size_t>;

/// One owner's part of the tree: the names with its prefix, in the root and in /shared.
class Model {
 public:
  static constexpr std::uint32_t kSlots = 3;

  /// `reach` bounds offsets and lengths.
  Model(std::uint32_t owner, std::uint64_t seed, std::uint64_t reach, bool mirrors)
      : owner_(owner), random_(seed, owner), reach_(reach), mirrors_(mirrors) {}

  static std::string prefix(std::uint32_t owner) { return "o" + std::to_string(owner) + "-"; }

  /// A random step. What it reads goes to `arena_end`, which grows.
  std::pair<sim::FileStep, Expected> next(sim::Script& script, std::uint64_t& arena_end) {
    using enum fs::Call;
    constexpr std::array kCalls{create, create, create, make_directory, open,  open,  load,
                                read,   read,   write,  write,          write, write, truncate,
                                rename, rename, unlink, list,           sync};
    const std::string path = pick_path();
    const std::string second = pick_path();
    sim::FileStep step{.call = kCalls[random_.below(kCalls.size())],
                       .layout = static_cast<fs::Layout>(mirrors_ ? random_.below(2) : 0),
                       .slot = static_cast<std::uint32_t>(owner_ * kSlots + random_.below(kSlots)),
                       .path = script.add_path(path),
                       .second = script.add_path(second),
                       .offset = pick_amount(),
                       .length = pick_amount(),
                       .data = arena_end};
    if (step.call == list) {
      step.offset = 1 + random_.below(3);
      step.length = 8;
      arena_end += align_up(step.length * sizeof(fs::Listed), 16);
    }
    if (step.call == write) step.data = random_.below(1024) * (random_.below(2) == 0 ? 16 : 1);
    if (step.call == read || step.call == load) arena_end += align_up(step.length, 16);
    return {step, apply(step, path, second)};
  }

  [[nodiscard]] Snapshot snapshot() const {
    Snapshot hashes;
    for (const auto& [path, file] : tree_)
      hashes[path] = file ? std::hash<std::string>()(*file) : 0;
    return hashes;
  }

 private:
  using Error = fs::Error;

  std::string pick_path() {
    const auto name = [&] {
      return "/" + prefix(owner_) + static_cast<char>('a' + random_.below(4));
    };
    if (tree_.empty() || random_.below(3) == 0)
      return (random_.below(2) == 0 ? "" : "/shared") + name();
    const auto& [path, file] =
        *std::next(tree_.begin(), static_cast<int>(random_.below(tree_.size())));
    return random_.below(file ? 10 : 2) == 0 ? path + name() : path;
  }

  std::uint64_t pick_amount() {
    const std::uint64_t amount = random_.below(reach_ >> 2 * random_.below(4));
    return random_.below(2) == 0 ? amount : align_down(amount, fs::kBlock);
  }

  /// Why the path's directory cannot be reached.
  [[nodiscard]] Error walk(const std::string& path, const std::string& forbidden = "") const {
    for (std::size_t end = path.find('/', 1); end != std::string::npos;
         end = path.find('/', end + 1)) {
      const std::string directory = path.substr(0, end);
      if (directory == "/shared") continue;
      if (!tree_.contains(directory)) return Error::not_found;
      if (tree_.at(directory)) return Error::not_directory;
      if (directory == forbidden) return Error::bad_request;
    }
    return Error::none;
  }

  [[nodiscard]] std::string children(const std::string& directory) const {
    std::string names;
    for (const auto& [path, file] : tree_) {
      if (path.substr(0, path.rfind('/')) == directory)
        names += path.substr(directory.size() + 1) + "/";
    }
    return names;
  }

  Expected apply(const sim::FileStep& step, const std::string& path, const std::string& second) {
    using enum fs::Call;
    std::weak_ptr<std::string>& slot = slots_[step.slot % kSlots];
    if (step.call == sync) return {};
    if (step.call == read || step.call == write || step.call == truncate)
      return slot.expired() ? Expected{Error::stale} : use(step, *slot.lock());
    if (walk(path) != Error::none) return {walk(path)};
    if (step.call == create || step.call == make_directory) {
      if (tree_.contains(path)) return {Error::exists};
      tree_[path] = nullptr;
      if (step.call == create) slot = tree_[path] = std::make_shared<std::string>();
      return {};
    }
    if (!tree_.contains(path)) return {Error::not_found};
    const std::shared_ptr<std::string> file = tree_[path];
    const std::string names = children(path);
    if (step.call == rename) return {move(path, second)};
    if (step.call == list) return {file ? Error::not_directory : Error::none, 0, names};
    if (step.call == unlink) {
      if (names.empty()) tree_.erase(path);
      return {names.empty() ? Error::none : Error::not_empty};
    }
    if (step.call == load && !file) return {Error::is_directory};
    slot = file;
    return {Error::none, file ? file->size() : std::count(names.begin(), names.end(), '/'),
            step.call == load ? file->substr(0, step.length) : ""};
  }

  static Expected use(const sim::FileStep& step, std::string& file) {
    if (step.call == fs::Call::read)
      return {Error::none, 0, file.substr(lesser(step.offset, file.size()), step.length)};
    if (step.call == fs::Call::truncate) {
      file.resize(step.offset);
    } else if (step.length != 0) {
      file.resize(greater(file.size(), step.offset + step.length));
      file.replace(step.offset, step.length, noise(), step.data, step.length);
    }
    return {};
  }

  Error move(const std::string& from, const std::string& to) {
    if (walk(to, from) != Error::none) return walk(to, from);
    if (from == to) return Error::none;
    if (tree_.contains(to)) {
      if (tree_[from] && !tree_[to]) return Error::is_directory;
      if (!tree_[from] && tree_[to]) return Error::not_directory;
      if (!children(to).empty()) return Error::not_empty;
    }
    for (const auto& [path, file] : decltype(tree_)(tree_)) {
      if (!(path + "/").starts_with(from + "/")) continue;
      tree_.erase(path);
      tree_[to + path.substr(from.size())] = file;
    }
    return Error::none;
  }

  std::uint32_t owner_;
  Random random_;
  std::uint64_t reach_;
  bool mirrors_;
  std::map<std::string, std::shared_ptr<std::string>> tree_;  ///< A directory has null.
  std::array<std::weak_ptr<std::string>, kSlots> slots_;
};

}  // namespace peerlane::test
