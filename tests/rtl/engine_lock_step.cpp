#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "rtl/adapters/blocks.hpp"
#include "tests/rtl/lock_step.hpp"

namespace peerlane::test {
namespace {

using models::Dma;
using nvme::QueueId;
using Log = std::vector<std::string>;

std::uint64_t digest_of(const void* data, std::size_t bytes) {
  return std::hash<std::string_view>{}({static_cast<const char*>(data), bytes});
}

/// A queue engine with nothing around it. It notes all that comes out, and answers when told to.
struct EngineBench : models::DmaPort, models::QueueEngine::Client {
  EngineBench(const models::ControllerConfig& config, const rtl::Options& options,
              std::uint64_t seed, const char* name = "ssd")
      : context(seed), queues(context, name, config, *this, *this) {
    if (options.enabled) blocks.emplace(context, options).add_queue_engine(name, queues);
  }

  void read(const Dma& dma) override {
    log.push_back(fmt::format("read {} bytes at {:#x}", dma.bytes, raw(dma.address)));
    reads.push_back(dma);
  }
  std::span<std::byte> prepare_write(const Dma& dma) override {
    writes.push_back(dma);
    return std::as_writable_bytes(std::span(&written, 1));
  }
  void send() override {
    --unposted;
    log.push_back(fmt::format("post at {:#x}: dw0 {} dw1 {} sqhd {} sqid {} dw3 {:#x}",
                              raw(writes.back().address), written.dw0, written.dw1, written.sqhd,
                              static_cast<unsigned>(written.sqid), written.dw3));
  }
  void execute(QueueId queue, const nvme::Command& command) override {
    log.push_back(fmt::format("execute from queue {}: {:#x}", static_cast<unsigned>(queue),
                              digest_of(&command, sizeof(command))));
    commands.emplace_back(queue, command.cid);
  }
  void fail() override { log.emplace_back("fail"); }

  /// Answers a read with 64-bit words that depend on their address.
  template <class Word>
  void answer(std::size_t index, bool ok, Word word_at) {
    const Dma dma = reads[index];
    reads.erase(reads.begin() + static_cast<std::ptrdiff_t>(index));
    std::vector<std::uint64_t> words;
    for (std::uint32_t at = 0; at < dma.bytes; at += 8)
      words.push_back(word_at(raw(dma.address) + at));
    dma.listener->dma_done(dma.tag, std::as_bytes(std::span(words)), ok);
  }

  /// Returns what came out since the last call. Each kind keeps its order.
  Log settle() {
    context.events.run(models::kNever);
    for (const Dma& dma : std::exchange(writes, {})) dma.listener->dma_done(dma.tag, {}, true);
    for (const models::Violation& violation : context.violations.kept())
      log.push_back("broken " + violation.rule + ": " + violation.message);
    context.violations = {};
    log.emplace_back(queues.idle() ? "idle" : "in use");
    std::stable_sort(log.begin(), log.end(),
                     [](const std::string& a, const std::string& b) { return a[0] < b[0]; });
    return std::exchange(log, {});
  }

  models::Context context;
  models::QueueEngine queues;
  std::optional<rtl::Blocks> blocks;
  Log log;
  std::vector<Dma> reads;
  std::vector<Dma> writes;
  nvme::Completion written;
  std::vector<std::pair<QueueId, nvme::CommandId>> commands;
  std::array<bool, 16> deleting{};
  std::uint32_t unposted = 0;  ///< Completions of this life that are held, or were dropped.
};

std::string first_difference(const Log& model, const Log& block) {
  const auto [left, right] = std::mismatch(model.begin(), model.end(), block.begin(), block.end());
  if (left == model.end() && right == block.end()) return "";
  return fmt::format("the model: {}; the block: {}", left == model.end() ? "nothing" : *left,
                     right == block.end() ? "nothing" : *right);
}

void create_queue(EngineBench& bench, Random& random, QueueId id) {
  models::QueueEngine& queues = bench.queues;
  const BusAddress base{random.next() << 12};
  // Most are short, so that they wrap and fill. Some cross pages.
  const auto entries = static_cast<std::uint32_t>(2 + random.below(random.below(4) == 0 ? 200 : 9));
  const auto cq = id == QueueId::admin || random.below(2) == 0 ? id : QueueId{1};
  if (!queues.has_cq(cq)) {
    queues.create_cq(cq, base, entries);
  } else if (!queues.has_sq(id) && !bench.deleting[static_cast<std::size_t>(id)]) {
    queues.create_sq(id, base, entries, cq, static_cast<nvme::Priority>(random.below(4)));
  }
}

/// One thing that the host, the bus or the rest of the controller does. About half of the
/// doorbells are wrong.
void stimulate(EngineBench& bench, Random random) {
  models::QueueEngine& queues = bench.queues;
  const auto id = static_cast<QueueId>(random.below(queues.config().max_queues + 1));
  const bool running = queues.has_cq(QueueId::admin);
  const std::uint64_t kind = random.below(1000);
  if (!running && queues.idle()) {
    bench.unposted = 0;
    queues.set_weighted(random.below(3) != 0);
    queues.set_arbitration(random.next() & (random.below(4) == 0 ? ~0U : 0x07030307));
    // A queue takes up to two calls: one for its completion queue, and one for itself.
    for (std::uint32_t call = 0; call < 2 * (queues.config().max_queues + 1); ++call)
      create_queue(bench, random, static_cast<QueueId>(call / 2));
  } else if (kind < 450 && running) {
    const auto rung = random.below(50) == 0 ? static_cast<QueueId>(random.next()) : id;
    const auto value = static_cast<std::uint32_t>(random.below(random.below(5) == 0 ? 200 : 8) +
                                                  (random.below(100) == 0 ? 0x10000 : 0));
    kind < 280 ? queues.ring_sq(rung, value) : queues.ring_cq(rung, value);
  } else if (kind < 750 && !bench.reads.empty()) {
    const std::size_t index = random.below(bench.reads.size());
    bench.answer(index, random.below(100) != 0, [](std::uint64_t address) { return mix(address); });
  } else if (kind < 950) {
    for (std::uint64_t left = 1 + random.below(4); left != 0 && !bench.commands.empty(); --left) {
      // Beyond this the block holds its input up, and the model goes on queueing.
      constexpr std::uint32_t kMostHeld = 1024;
      if (running && bench.unposted == kMostHeld) break;
      ++bench.unposted;
      std::swap(bench.commands[random.below(bench.commands.size())], bench.commands.back());
      const auto [queue, cid] = bench.commands.back();
      bench.commands.pop_back();
      const auto status = static_cast<nvme::Status>(random.below(0x800));
      queues.complete(queue, cid, status, random.next());
    }
  } else if (kind < 985) {
    if (running) create_queue(bench, random, id);
  } else if (kind >= 998) {
    queues.stop();
  } else if (id != QueueId::admin && queues.has_sq(id)) {
    bench.deleting[static_cast<std::size_t>(id)] = true;
    queues.delete_sq(id, [&bench, id] {
      bench.deleting[static_cast<std::size_t>(id)] = false;
      bench.log.push_back(fmt::format("deleted queue {}", static_cast<unsigned>(id)));
    });
  } else if (id != QueueId::admin && queues.has_cq(id) && !queues.cq_in_use(id)) {
    queues.delete_cq(id);
  }
}

/// Memory that holds PRP lists everywhere. A few entries are misaligned, and a few lists
/// unreadable.
std::uint64_t list_entry_at(std::uint64_t address) {
  return mix(address) << 12 | (mix(address + 1) % 1500 == 0 ? 0x200 : 0);
}
bool list_is_readable(BusAddress address) {
  return mix(raw(address) + 2) % 16 != 0;
}

struct WalkNotes : models::QueueBlock::WalkListener {
  void walked(nvme::Status status, std::span<const models::PrpWalk::Piece> pieces) override {
    log.emplace_back(nvme::describe(status));
    if (status != nvme::Status::success) return;
    for (const auto& [address, bytes] : pieces)
      log.push_back(fmt::format("{} bytes at {:#x}", bytes, raw(address)));
  }
  Log log;
};

/// What the C++ model makes of a command. Its reads are added to `reads`.
Log walk_by_model(const nvme::Command& command, std::uint64_t bytes, Log& reads) {
  models::PrpWalk walk;
  bool aligned = walk.start(command, bytes);
  bool readable = true;
  while (aligned && readable && !walk.complete()) {
    const auto [address, length] = walk.next_list();
    reads.push_back(fmt::format("read {} bytes at {:#x}", length, raw(address)));
    std::vector<std::uint64_t> entries;
    for (std::uint32_t at = 0; at < length; at += 8)
      entries.push_back(list_entry_at(raw(address) + at));
    readable = list_is_readable(address);
    aligned = walk.add_list(std::as_bytes(std::span(entries)));
  }
  std::vector<models::PrpWalk::Piece> pieces;
  for (std::uint64_t at = 0; aligned && readable && at < bytes; at += pieces.back().bytes)
    pieces.push_back(walk.piece_at(at));
  WalkNotes notes;
  notes.walked(!readable ? nvme::Status::data_transfer_error
               : aligned ? nvme::Status::success
                         : nvme::Status::prp_offset_invalid,
               pieces);
  return notes.log;
}

}  // namespace

std::string queues_in_lock_step(const rtl::Options& options, std::uint64_t seed) {
  Random random(seed);
  models::ControllerConfig config;
  config.max_queues = 1 + random.below(7);
  config.max_commands = 1 + random.below(seed % 2 == 0 ? 12 : 300);
  config.fetch_burst = 1 + random.below(seed % 3 == 0 ? 64 : 4);
  EngineBench model(config, {}, seed);
  EngineBench block(config, options, seed);
  for (int step = 0; step < 1500; ++step) {
    const Log expected = model.settle();
    if (const std::string text = first_difference(expected, block.settle()); !text.empty())
      return fmt::format("step {}: {}", step, text);
    const Random stimulus(random.next());
    stimulate(model, stimulus);
    stimulate(block, stimulus);
  }
  return "";
}

std::string walks_in_lock_step(const rtl::Options& options, std::uint64_t seed) {
  Random random(seed);
  const models::ControllerConfig config;
  EngineBench block(config, options, seed, "walker");
  block.queues.create_cq(QueueId::admin, {}, 2);
  std::deque<std::pair<Log, WalkNotes>> walks;
  Log expected_reads;
  Log reads;
  while (walks.size() < 60 || !block.reads.empty()) {
    if (walks.size() < 60 && (block.reads.empty() || random.below(3) != 0)) {
      // Offsets are drawn from the ends of a page, where the cases change.
      constexpr std::array<std::uint64_t, 12> kOffsets{0, 0, 0,   0,    0,    0,
                                                       2, 4, 512, 4072, 4080, 4088};
      const auto pointer = [&] {
        const std::uint64_t offset = kOffsets[random.below(kOffsets.size())];
        return BusAddress{random.next() << 12 | offset};
      };
      const nvme::Command command{.prp1 = pointer(), .prp2 = pointer()};
      const std::uint64_t bytes = 512 * (1 + random.below(random.below(12) == 0 ? 5000 : 40));
      walks.emplace_back().first = walk_by_model(command, bytes, expected_reads);
      block.queues.block()->walk(command, bytes, walks.back().second);
    } else {
      const std::size_t index = random.below(block.reads.size());
      block.answer(index, list_is_readable(block.reads[index].address), list_entry_at);
    }
    if (random.below(2) == 0 && walks.size() < 60) continue;
    for (const std::string& line : block.settle()) {
      if (line.starts_with("broken")) return line;
      if (line.starts_with("read")) reads.push_back(line);
    }
  }
  for (const auto& [expected, notes] : walks) {
    if (std::string text = first_difference(expected, notes.log); !text.empty()) return text;
  }
  std::sort(reads.begin(), reads.end());
  std::sort(expected_reads.begin(), expected_reads.end());
  return first_difference(expected_reads, reads);
}

}  // namespace peerlane::test
