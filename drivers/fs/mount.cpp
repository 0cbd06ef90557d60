#include "drivers/fs/mount.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

namespace peerlane::fs {

template <class T>
T* Mount::allocate(std::uint64_t count, gpu::Location location) {
  return memory_.emplace_back(host_.allocate_array<T>(greater<std::uint64_t>(count, 1), location))
      .template as<T>();
}

Mount::Mount(Medium& medium, const ServiceOptions& options)
    : medium_(medium), host_(medium.host()) {
  if (options.window == 0 || options.workers == 0 || options.rings == 0 ||
      options.journal_threads == 0)
    throw InputError("a service needs at least one worker, ring, journal thread and slot");
  Image image(medium);
  image.recover();
  superblock_ = image.superblock();

  const std::uint32_t cpu_cells = options.cpu_clients * options.window;
  const std::uint32_t workers = cpu_cells + options.workers;
  const std::uint32_t rings = lesser(options.rings, options.workers);
  handle_ = {.state = allocate<State>(1),
             .session = allocate<Session>(1),
             .rings = allocate<Ring>(rings),
             .cells = allocate<Cell>(std::uint64_t{options.clients} * options.window),
             .paths = allocate<Paths>(options.clients),
             .cpu_cells = allocate<Cell>(cpu_cells, gpu::Location::host),
             .ring_count = rings,
             .journal_threads = options.journal_threads,
             .workers = options.workers,
             .clients = options.clients,
             .cpu_clients = options.cpu_clients,
             .window = options.window};
  cpu_paths_ = allocate<Paths>(options.cpu_clients, gpu::Location::host);
  cpu_staging_ = allocate<std::byte>(std::uint64_t{cpu_cells} * kChunk, gpu::Location::host);

  State state{.volume = medium.volume(handle_.service_threads()),
              .superblock = superblock_,
              .bounce = medium.make_buffer(std::uint64_t{workers} * kChunk),
              .scratch = allocate<Scratch>(workers),
              .chunk_locks = allocate<Lock>(State::kChunkLocks),
              .serials = 3,  // They stay odd, and so are never zero.
              .mark = image.mark()};
  state.volume.block_time = options.block_time;
  const auto places = [&](std::uint32_t given, std::uint32_t usual) {
    const std::uint32_t bound = given != 0 ? given : usual;
    return bound < workers ? bound : 0;
  };
  state.readers.places = places(options.copiers.readers, medium.copiers().readers);
  state.writers.places = places(options.copiers.writers, medium.copiers().writers);
  state.read_blocks = medium.read_blocks();
  load_table(image, state);
  load_space(image, state);

  std::vector<Scratch> scratch(workers);
  const std::uint64_t first_row = superblock_.first_data_group() / superblock_.members;
  const std::uint64_t rows = superblock_.groups / superblock_.members - first_row;
  for (std::uint32_t i = 0; i < workers; ++i)
    scratch[i].cursors.fill(first_row + rows * i / workers);
  host_.write(state.scratch, scratch.data(), workers * sizeof(Scratch));
  host_.write(handle_.state, &state, sizeof(state));
}

void Mount::load_table(const Image& image, State& state) {
  const std::uint64_t blocks = superblock_.table_blocks;
  state.table = medium_.make_buffer((blocks + 1) * kBlock);
  state.is_dirty = allocate<std::uint32_t>(blocks);
  state.dirty_blocks = allocate<std::uint32_t>(blocks);
  state.inodes = allocate<InodeState>(blocks * kRecordsPerBlock);
  state.record_bits = allocate<std::uint32_t>(divide_up(blocks * kRecordsPerBlock, 32));
  host_.write(state.table.data, image.table().data(), image.table().size() * kBlock);

  const std::span bits(image.record_bits());
  host_.write(state.record_bits, bits.data(), bits.size_bytes());
  for (const std::uint32_t word : bits) state.counters.used_records += std::popcount(word);
  state.record_cursor = state.counters.used_records;

  std::vector<InodeState> inodes(image.table().size() * kRecordsPerBlock);
  for (const Node& node : image.nodes())
    inodes[node.inode].serial = node.kind == Kind::file ? 1 : 0;
  host_.write(state.inodes, inodes.data(), inodes.size() * sizeof(InodeState));
}

void Mount::load_space(const Image& image, State& state) {
  std::vector<std::uint32_t> bits(superblock_.groups);
  std::fill_n(bits.begin(), superblock_.first_data_group(), ~0U);
  for (const auto& [group, used] : image.block_bits()) bits[group] = used;
  for (std::uint32_t group = 0; group < bits.size(); ++group)
    state.counters.used_blocks[group % superblock_.members] += std::popcount(bits[group]);
  state.block_bits = memory_.emplace_back(host_.upload<std::uint32_t>(bits)).as<std::uint32_t>();
  state.freed_bits = allocate<std::uint32_t>(bits.size());
  state.freed_groups = allocate<std::uint32_t>(bits.size());
}

Handle Mount::begin(std::uint32_t clients, std::uint32_t cpu_clients) {
  if (clients > handle_.clients || cpu_clients > handle_.cpu_clients) {
    throw InputError(fmt::format("the volume was mounted for {} clients and {} on the CPU",
                                 handle_.clients, handle_.cpu_clients));
  }
  // The last kernel's workers left with tickets in hand.
  const Session session{};
  const std::vector<Ring> rings(handle_.ring_count);
  host_.write(handle_.session, &session, sizeof(session));
  host_.write(handle_.rings, rings.data(), rings.size() * sizeof(Ring));
  Handle handle = handle_;
  handle.clients = clients;
  handle.cpu_clients = cpu_clients;
  if (clients == 0) handle.workers = 0;
  return handle;
}

std::byte* Mount::make_buffer(std::uint64_t bytes) {
  if (buffers_ == State::kMostBuffers)
    throw InputError(fmt::format("a mount has at most {} buffers", State::kMostBuffers));
  const nvme::Buffer buffer = medium_.make_buffer(greater<std::uint64_t>(bytes, 1));
  host_.write(&handle_.state->buffers[buffers_++], &buffer, sizeof(buffer));
  host_.write(&handle_.state->buffer_count, &buffers_, sizeof(buffers_));
  return buffer.data;
}

Counters Mount::counters() const {
  return host_.download(&handle_.state->counters);
}

std::uint64_t Mount::free_bytes() const {
  std::uint64_t bytes = superblock_.bytes();
  for (const std::uint64_t blocks : counters().used_blocks) bytes -= blocks * kBlock;
  return bytes;
}

bool Mount::broken() const {
  return host_.download(&handle_.state->broken) != 0;
}

CpuPort::CpuPort(Mount& mount, std::uint32_t index, std::function<void()> idle)
    : mount_(mount), index_(index), idle_(std::move(idle)), targets_(window()) {
  if (index >= mount.handle_.cpu_clients)
    throw InputError(fmt::format("the volume was not mounted for CPU client {}", index));
}

void CpuPort::leave() {
  post(0, {.call = Call::leave});
  await(0);
}

void CpuPort::post(std::uint32_t slot, const Request& request) {
  const std::uint64_t number = index_ * window() + slot;
  Cell& cell = mount_.handle_.cpu_cells[number];
  targets_[slot] = request.data;
  cell.request = request;
  cell.request.data = mount_.cpu_staging_ + number * kChunk;
  if (request.call == Call::write) std::copy_n(request.data, request.length, cell.request.data);
  mount_.host_.signal(&cell.posted, cell.posted + 1, gpu::Location::host);
}

Reply CpuPort::await(std::uint32_t slot) {
  const Cell& cell = mount_.handle_.cpu_cells[index_ * window() + slot];
  while (gpu::peek(cell.answered) != cell.posted) idle_();
  const std::uint64_t unit = cell.request.call == Call::list ? sizeof(Listed) : 1;
  if (cell.request.call != Call::write)
    std::copy_n(cell.request.data, cell.reply.count * unit, targets_[slot]);
  return cell.reply;
}

}  // namespace peerlane::fs
