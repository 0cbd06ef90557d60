#include "sim/verify/file_model.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace peerlane::sim {
namespace {

using fs::Call;
using fs::Error;

constexpr const char* kShared = "/shared";
/// Neighbours' slices share blocks.
constexpr std::uint64_t kSlice = 3000;

bool is_shared(const FileOracle::Step& step) {
  return std::string_view(step.path) == kShared;
}

/// Where a transfer starts in what the model keeps of its file.
std::uint64_t kept_offset(const FileOracle::Step& step) {
  return is_shared(step) ? step.offset % kSlice : step.offset;
}

}  // namespace

FileModel::FileModel(Trial& trial, std::uint64_t seed, std::uint32_t clients, std::uint64_t calls,
                     std::byte* frames)
    : trial_(trial), frames_(frames) {
  for (std::uint32_t i = 0; i < clients; ++i) {
    clients_.push_back({Random(seed, 100 + i),
                        calls,
                        {fmt::format("/{}a", i), fmt::format("/{}b", i)},
                        {{{}, {{kShared, Bytes(kSlice)}}}},
                        Bytes(kFrameBytes)});
  }
}

FileOracle::Step FileModel::next(std::uint32_t client, Nanoseconds now) {
  Client& own = clients_[client];
  own.began = now;
  if (!own.joined) return {Call::create, kShared};
  if (own.left == 0) return {};
  --own.left;
  Random& random = own.random;
  const std::uint64_t name = random.below(2);
  Step step{Call::create, own.paths[name].c_str(), own.paths[1 - name].c_str(),
            random.below(4) == 0 ? fs::Layout::mirrored : fs::Layout::striped};
  constexpr std::array kCalls{Call::write,    Call::write,  Call::write,  Call::write,
                              Call::read,     Call::read,   Call::sync,   Call::sync,
                              Call::truncate, Call::rename, Call::unlink, Call::create};
  if (own.versions.back().files.contains(step.path) || random.below(2) == 0)
    step.call = kCalls.at(random.below(kCalls.size()));
  if (step.call == Call::truncate) step.offset = random.below(kFrameBytes);
  if (step.call == Call::read || step.call == Call::write) draw_transfer(client, step);
  return step;
}

void FileModel::draw_transfer(std::uint32_t client, Step& step) {
  Client& own = clients_[client];
  Random& random = own.random;
  step.frame = frames_ + client * kFrameBytes;
  step.data = own.data.data();
  if (!own.versions.back().files.contains(step.path) || random.below(4) == 0) step.path = kShared;
  // Whole blocks move without a bounce.
  const std::uint64_t unit = is_shared(step) || random.below(2) == 0 ? 1 : fs::kBlock;
  const std::uint64_t span = is_shared(step) ? kSlice : kFrameBytes;
  step.length = align_up(1 + random.below(span / 2), unit);
  step.offset = align_down(random.below(span - step.length + 1), unit) +
                (is_shared(step) ? client * kSlice : 0);
  for (std::uint64_t i = 0; step.call == Call::write && i < step.length; ++i)
    step.data[i] = static_cast<std::byte>(random.next());
}

void FileModel::judge(std::uint32_t client, const Step& step, const fs::Reply& reply,
                      Nanoseconds now) {
  Client& own = clients_[client];
  const bool faulted = trial_.count("faults") != 0;
  if (faulted && (reply.error == Error::io || reply.error == Error::corrupt)) {
    own.left = 0;
    own.joined = true;
    return;
  }
  if (!std::exchange(own.joined, true) && (reply || reply.error == Error::exists)) return;
  Files files = own.versions.back().files;
  const bool exists = files.contains(step.path);
  Error expected = exists || step.call == Call::sync ? Error::none : Error::not_found;
  if (step.call == Call::create) expected = exists ? Error::exists : Error::none;
  if (reply.error != expected) {
    return trial_.fail("request.failed",
                       fmt::format("a call on {} answered '{}', and should answer '{}'", step.path,
                                   describe(reply.error), describe(expected)));
  }
  if (!reply) return;
  if (step.call == Call::read) return check_read(client, step, reply);
  if (step.call == Call::sync) return syncs_.push_back({own.began, now});
  Bytes& file = files[step.path];
  if (step.call == Call::truncate) file.resize(step.offset);
  if (step.call == Call::write) {
    file.resize(std::max<std::uint64_t>(file.size(), kept_offset(step) + step.length));
    std::copy_n(step.data, step.length, file.data() + kept_offset(step));
  }
  if (step.call == Call::rename) files[step.second] = file;
  if (step.call == Call::rename || step.call == Call::unlink) files.erase(step.path);
  own.versions.push_back({now, std::move(files)});
}

void FileModel::check_read(std::uint32_t client, const Step& step, const fs::Reply& reply) {
  const Bytes& file = clients_[client].versions.back().files.at(step.path);
  const std::uint64_t start = std::min<std::uint64_t>(kept_offset(step), file.size());
  const std::span expected =
      std::span(file).subspan(start, std::min(step.length, file.size() - start));
  Bytes seen(step.data, step.data + reply.count);
  // The shared file may end anywhere after the client's last write.
  if (is_shared(step)) seen.resize(step.length);
  if (std::ranges::equal(seen, expected)) return;
  trial_.fail("data.mismatch", fmt::format("a read of {} bytes at {} of {} returned wrong data",
                                           step.length, step.offset, step.path));
}

Nanoseconds FileModel::synced(const CrashState& state) const {
  Nanoseconds latest{};
  for (const Sync& sync : syncs_) {
    if (state.reached(sync.ended)) latest = std::max(latest, sync.began);
  }
  return latest;
}

FileModel::Files FileModel::files_in(const fs::Image& image, std::uint32_t client) const {
  const auto contents = [&](const fs::Node* node) {
    Bytes bytes(node == nullptr ? 0 : node->size);
    if (node == nullptr) return bytes;
    image.read(*node, [&](std::uint64_t offset, std::span<const std::byte> part) {
      std::ranges::copy(part, bytes.data() + offset);
    });
    return bytes;
  };
  Bytes shared = contents(image.find(kShared));
  shared.resize((client + 1) * kSlice);
  Files files{{kShared, Bytes(shared.end() - kSlice, shared.end())}};
  for (const std::string& path : clients_[client].paths) {
    if (const fs::Node* node = image.find(path)) files[path] = contents(node);
  }
  return files;
}

std::string FileModel::compare(fs::Disk& disk, Nanoseconds time) const try {
  const fs::Image image(disk);
  image.require_sound();
  for (std::uint32_t client = 0; client < clients_.size(); ++client) {
    const std::deque<Version>& versions = clients_[client].versions;
    const Files found = files_in(image, client);
    auto version = versions.rbegin();
    while (version->files != found && version->since > time) ++version;
    if (version->files != found)
      return fmt::format("the files of client {} are not as a call that counts left them", client);
  }
  return "";
} catch (const InputError& error) {
  return error.what();
}

}  // namespace peerlane::sim
