#include "sim/hil/host_port.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <thread>

#include "models/pcie/endpoint.hpp"

namespace peerlane::sim {
namespace {

using models::Dma;
using models::Time;
using models::pcie::Endpoint;

/// A stream is served at most this often, which makes an event serve several commands.
constexpr std::chrono::nanoseconds kBatchTime{500};
constexpr std::chrono::microseconds kSamplePeriod{50};
const int kAhead = getenv("A") ? atoi(getenv("A")) : 24;

/// Asks for a cache line that the GPU has read, so that a later store need not wait for it.
void prefetch_to_write(const void* line) {
#ifdef __x86_64__
  asm("prefetchw %0" ::"m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

}  // namespace

HostPort::HostPort(models::Context& context, std::string name, Link link, CopyRing::Shared& ring,
                   const std::atomic<bool>& abandoned)
    : context_(context),
      name_(std::move(name)),
      link_(link),
      ring_(ring),
      abandoned_(abandoned),
      regions_(1) {
  context.meters.add(name_, "link, inbound", inbound_wire_);
  context.meters.add(name_, "link, outbound", outbound_wire_);
}

BusAddress HostPort::map(const gpu::Memory& memory) {
  regions_.push_back({memory.bytes.get(), align_up(memory.size, nvme::kPageSize),
                      memory.location == gpu::Location::device});
  return BusAddress{(regions_.size() - 1) << kRegionShift};
}

void HostPort::unmap(BusAddress address) {
  regions_[raw(address) >> kRegionShift] = {};
}

std::uint64_t HostPort::transit_bytes() const {
  return CopyRing::kSlots * CopyRing::kSlotBytes / 4;
}

HostPort::Access& HostPort::begin(const Dma& dma) {
  Access& access = accesses_.take();
  access.dma = dma;
  access.end_slot = 0;
  const std::uint64_t index = raw(dma.address) >> kRegionShift;
  const std::uint64_t offset = raw(dma.address) - (index << kRegionShift);
  const bool mapped = index < regions_.size() && offset + dma.bytes <= regions_[index].size;
  access.memory = mapped ? regions_[index].start + offset : nullptr;
  access.in_gpu = mapped && regions_[index].in_gpu;
  if (!mapped) {
    context_.violation(
        "dma.unmapped",
        fmt::format("{} accessed {} bytes at bus address {:#x}, where nothing is mapped", name_,
                    dma.bytes, raw(dma.address)));
  }
  return access;
}

Time HostPort::wire_time(std::uint32_t bytes, std::uint32_t overhead) const {
  const std::uint32_t packets =
      (bytes + link_.max_payload - 1) >> std::countr_zero(link_.max_payload);
  return link_.rate.time_for(bytes + packets * overhead);
}

void HostPort::read(const Dma& dma) {
  Access& access = begin(dma);
  const Time asked = outbound_wire_.reserve(
      context_.now(), link_.rate.time_for(Endpoint::kRequestOverhead * divide_up(dma.bytes, 512)));
  access.due =
      inbound_wire_.reserve(context_.now(), wire_time(dma.bytes, Endpoint::kCompletionOverhead));
  access.due = std::max(access.due, asked);
  if (!access.in_gpu) {
    for (std::uint32_t at = 0; access.memory != nullptr && at < dma.bytes; at += 64)
      __builtin_prefetch(access.memory + at);
    host_reads_.line.push(access);
    return schedule(host_reads_);
  }
  add_copy(access, true);
  copying_.push(access);
  // A request follows the writes before it. If there are none, it leaves now.
  if (writes_.line.empty()) released_ = filled_;
}

std::span<std::byte> HostPort::prepare_write(const Dma& dma) {
  Access& access = *(prepared_ = &begin(dma));
  if (!access.in_gpu) {
    access.data.resize(dma.bytes);
    return access.data;
  }
  if (dma.purpose == Dma::Purpose::completion)
    return std::as_writable_bytes(std::span(&completion_, 1));
  return {add_copy(access, false), dma.bytes};
}

void HostPort::send() {
  Access& access = *prepared_;
  if (access.in_gpu && access.dma.purpose == Dma::Purpose::completion) add_completion(access);
  access.due = outbound_wire_.reserve(context_.now(),
                                      wire_time(access.dma.bytes, Endpoint::kRequestOverhead));
  writes_.line.push(access);
  schedule(writes_);
}

std::byte* HostPort::add_copy(Access& access, bool from_gpu) {
  const auto slots = static_cast<std::uint32_t>(divide_up(access.dma.bytes, CopyRing::kSlotBytes));
  // The staging of one access is contiguous, so it skips the ring's end.
  const std::uint32_t left = CopyRing::kSlots - filled_ % CopyRing::kSlots;
  make_room(slots + (left < slots ? left : 0));
  for (std::uint32_t i = 0; left < slots && i < left; ++i)
    ring_.slots[filled_++ % CopyRing::kSlots] = {};

  std::byte* staging = ring_.staging + filled_ % CopyRing::kSlots * CopyRing::kSlotBytes;
  for (std::uint32_t at = 0; at < access.dma.bytes; at += CopyRing::kSlotBytes) {
    const std::uint64_t later = (filled_ + kAhead) % CopyRing::kSlots;
    if (kAhead) prefetch_to_write(&ring_.slots[later]);
    for (std::uint32_t line = 0; kAhead && line < CopyRing::kSlotBytes; line += 64) {
      prefetch_to_write(&ring_.staging[later * CopyRing::kSlotBytes + line]);
    }
    CopyRing::Slot& slot = ring_.slots[filled_++ % CopyRing::kSlots];
    slot.copy = CopyRing::Slot::describe(
        access.memory + at, std::min(access.dma.bytes - at, CopyRing::kSlotBytes), from_gpu);
    slot.entry = nullptr;
  }
  access.end_slot = filled_;
  return staging;
}

void HostPort::add_completion(Access& access) {
  // It rides with the last slot, unless that has one, may leave already, or is a read's.
  const CopyRing::Slot& last = ring_.slots[(filled_ - 1) % CopyRing::kSlots];
  if (filled_ == released_ || last.entry != nullptr ||
      (last.copy & CopyRing::Slot::kFromGpu) != 0) {
    make_room(1);
    ring_.slots[filled_++ % CopyRing::kSlots].copy = 0;
  }
  CopyRing::Slot& slot = ring_.slots[(filled_ - 1) % CopyRing::kSlots];
  slot.entry = reinterpret_cast<nvme::Completion*>(access.memory);
  slot.completion = completion_;
  access.end_slot = filled_;
}

void HostPort::make_room(std::uint32_t slots) {
  if (filled_ + slots - done_ <= CopyRing::kSlots) return;
  for (collect(); filled_ + slots - done_ > CopyRing::kSlots; collect()) {
    // A ring full of what the link still holds lets it go early, since time stands still in here.
    if (done_ == released_) released_ = filled_;
    std::atomic_ref(ring_.published).store(published_ = released_, std::memory_order_release);
    std::this_thread::yield();
  }
}

void HostPort::collect() {
  done_ = abandoned_ ? published_ : gpu::peek(ring_.done);
  while (!copying_.empty() && copying_.front().end_slot <= done_) {
    Access& access = copying_.pop();
    const std::uint64_t first =
        (access.end_slot - divide_up(access.dma.bytes, CopyRing::kSlotBytes)) % CopyRing::kSlots;
    access.data.assign(ring_.staging + first * CopyRing::kSlotBytes,
                       ring_.staging + first * CopyRing::kSlotBytes + access.dma.bytes);
    gpu_reads_.line.push(access);
    schedule(gpu_reads_);
  }
}

void HostPort::schedule(Stream& stream) {
  if (stream.scheduled || stream.line.empty()) return;
  stream.scheduled = true;
  context_.events.at<&HostPort::serve>(
      std::max({stream.line.front().due, stream.served + kBatchTime, context_.now()}), *this,
      stream);
}

void HostPort::serve(Stream& stream) {
  stream.served = context_.now();
  while (!stream.line.empty() && stream.line.front().due <= context_.now()) {
    Access& access = stream.line.pop();
    const bool write = &stream == &writes_;
    if (write) end_write(access);
    if (!write && access.memory == nullptr) access.data.assign(access.dma.bytes, std::byte{0xff});
    const bool in_place = !access.in_gpu && access.memory != nullptr;
    access.dma.listener->dma_done(
        access.dma.tag, {in_place || write ? access.memory : access.data.data(), access.dma.bytes},
        write || access.memory != nullptr);
    accesses_.give_back(access);
  }
  stream.scheduled = false;
  schedule(stream);
}

void HostPort::end_write(Access& access) {
  const bool completion = access.dma.purpose == Dma::Purpose::completion;
  // Read requests that waited behind the last write leave with it.
  released_ = writes_.line.empty() ? filled_ : std::max(released_, access.end_slot);
  if (access.in_gpu && completion) released_at_.add(access.due);
  if (access.in_gpu || access.memory == nullptr) return;
  constexpr std::size_t kPhaseWord = offsetof(nvme::Completion, dw3);
  std::memcpy(access.memory, access.data.data(), completion ? kPhaseWord : access.dma.bytes);
  if (!completion) return;
  std::uint32_t dw3 = 0;
  std::memcpy(&dw3, &access.data[kPhaseWord], sizeof(dw3));
  std::atomic_ref(reinterpret_cast<nvme::Completion*>(access.memory)->dw3)
      .store(dw3, std::memory_order_release);
}

void HostPort::publish(Time wall) {
  std::atomic_ref(ring_.published).store(published_ = released_, std::memory_order_release);
  late.add(Delays{static_cast<double>(wall.count()) * released_at_.count - released_at_.picoseconds,
                  released_at_.count});
  released_at_ = {};
  if (sampled_slot_ == 0 && wall - sampled_at_ > kSamplePeriod) {
    sampled_slot_ = published_;
    sampled_at_ = wall;
  }
}

void HostPort::poll(Time wall) {
  // The GPU keeps changing that count, so each look at it costs a cache miss.
  if (copying_.empty() && sampled_slot_ == 0) return;
  collect();
  if (sampled_slot_ == 0 || done_ < sampled_slot_) return;
  copying.add(wall - sampled_at_);
  sampled_slot_ = 0;
}

void HostPort::flush() {
  for (collect(); done_ < published_; collect()) std::this_thread::yield();
}

}  // namespace peerlane::sim
