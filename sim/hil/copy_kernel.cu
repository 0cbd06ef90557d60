// The resident kernel that does the modelled drives' DMA to and from GPU memory.

#include <cstring>

#include "drivers/gpu/device.hpp"
#include "drivers/gpu/kernel.hpp"
#include "sim/hil/copy_ring.hpp"

namespace peerlane::sim {
inline namespace PEERLANE_BUILD {
namespace copying {

using gpu::Order;
using gpu::Scope;
using Slot = CopyRing::Slot;

constexpr unsigned kAllLanes = ~0U;

/// Waits on one lane for the whole warp. Returns the count plus one, or zero when it must stop.
PEERLANE_DEVICE inline std::uint64_t await_count(const std::uint64_t& count, std::uint64_t least,
                                                 const std::uint64_t* stop) {
  std::uint64_t seen = 0;
  if (threadIdx.x == 0 && gpu::wait(gpu::at_least(count, least, Scope::device), gpu::Limit{stop}) ==
                              gpu::Woken::first) {
    seen = gpu::load(count, Order::acquire, Scope::device) + 1;
  }
  __syncwarp();
  return __shfl_sync(kAllLanes, seen, 0);
}

PEERLANE_DEVICE inline void mirror(const std::uint64_t& from, Scope from_scope, std::uint64_t& to,
                                   Scope to_scope, const std::uint64_t* stop) {
  constexpr std::uint32_t kBusyPolls = 256;
  std::uint64_t last = ~std::uint64_t{0};
  // A look at host memory takes a microsecond, so this does not use `wait` and then look again.
  for (std::uint32_t polls = 0; threadIdx.x == 0; ++polls) {
    if (polls % 16 == 0 && gpu::load(*stop, Order::relaxed, Scope::system) != 0) return;
    const std::uint64_t count = gpu::load(from, Order::acquire, from_scope);
    if (count == last) {
      gpu::sleep_until(gpu::now() + Nanoseconds(polls < kBusyPolls ? 100 : 1000));
      continue;
    }
    gpu::store(to, last = count, Order::release, to_scope);
    if (polls > kBusyPolls) polls = 0;
  }
}

#ifdef __CUDACC__

/// Moves the slots' bytes, 16 a lane. Each lane brings one slot's `copy`. Many loads go out before
/// the first store, since each crosses the link.
__device__ inline void move_bytes(std::byte* staging, std::uint64_t own, std::uint32_t slots) {
  constexpr std::uint32_t kTogether = 16;
  const std::uint32_t at = threadIdx.x * sizeof(uint4);
  const auto ends = [&](std::uint64_t copy, std::uint32_t slot, bool source) {
    const bool in_gpu = ((copy & Slot::kFromGpu) != 0) == source;
    return in_gpu ? Slot::memory_of(copy) : staging + slot * CopyRing::kSlotBytes;
  };
  if (__any_sync(kAllLanes, (own | Slot::bytes_of(own)) % sizeof(uint4) != 0)) {
    for (std::uint32_t slot = 0; slot < slots; ++slot) {
      const std::uint64_t copy = __shfl_sync(kAllLanes, own, slot);
      for (std::uint32_t word = threadIdx.x; word < Slot::bytes_of(copy) / 4; word += warpSize) {
        reinterpret_cast<unsigned*>(ends(copy, slot, false))[word] =
            __ldcv(reinterpret_cast<unsigned*>(ends(copy, slot, true)) + word);
      }
    }
    return;
  }
  for (std::uint32_t first = 0; first < slots; first += kTogether) {
    uint4 values[kTogether];
#pragma unroll
    for (std::uint32_t i = 0; i < kTogether; ++i) {
      const std::uint64_t copy = __shfl_sync(kAllLanes, own, first + i);
      if (at < Slot::bytes_of(copy))
        values[i] = __ldcv(reinterpret_cast<uint4*>(ends(copy, first + i, true) + at));
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kTogether; ++i) {
      const std::uint64_t copy = __shfl_sync(kAllLanes, own, first + i);
      if (at < Slot::bytes_of(copy))
        *reinterpret_cast<uint4*>(ends(copy, first + i, false) + at) = values[i];
    }
  }
}

__device__ inline Slot read_slot(const Slot& slot) {
  const uint4 halves[2] = {__ldcv(reinterpret_cast<const uint4*>(&slot)),
                           __ldcv(reinterpret_cast<const uint4*>(&slot) + 1)};
  Slot value;
  memcpy(&value, halves, sizeof(value));
  return value;
}

#else

/// On a CPU, a warp is one lane, and so has one slot.
inline void move_bytes(std::byte* staging, std::uint64_t copy, std::uint32_t /*slots*/) {
  if (Slot::bytes_of(copy) == 0) return;
  const bool from_gpu = (copy & Slot::kFromGpu) != 0;
  std::memcpy(from_gpu ? staging : Slot::memory_of(copy),
              from_gpu ? Slot::memory_of(copy) : staging, Slot::bytes_of(copy));
}

inline Slot read_slot(const Slot& slot) {
  return slot;
}

#endif

/// Works off the slots [begin, end), one for each lane. Returns false when the kernel must stop.
PEERLANE_DEVICE inline bool work_off(CopyRing::Shared& ring, CopyRing::Mirror& counts,
                                     std::uint64_t begin, std::uint64_t end,
                                     const std::uint64_t* stop) {
  const std::uint32_t first = begin % CopyRing::kSlots;
  const Slot slot = begin + threadIdx.x < end ? read_slot(ring.slots[first + threadIdx.x]) : Slot{};
  move_bytes(ring.staging + first * CopyRing::kSlotBytes, slot.copy, end - begin);
  if (slot.entry != nullptr) {
    slot.entry->dw0 = slot.completion.dw0;
    slot.entry->dw1 = slot.completion.dw1;
    slot.entry->sqhd = slot.completion.sqhd;
    slot.entry->sqid = slot.completion.sqid;
  }
  if (await_count(counts.done, begin, stop) == 0) return false;
  // Orders this warp's copies, and the earlier ones that it has acquired, before the phase tags.
  if (slot.entry != nullptr)
    gpu::store(slot.entry->dw3, slot.completion.dw3, Order::release, Scope::device);
  __syncwarp();
  if (threadIdx.x == 0) gpu::store(counts.done, end, Order::release, Scope::device);
  return true;
}

/// The slots fall into windows of one for each lane, and the workers take the windows in turn.
PEERLANE_DEVICE inline void work(CopyRing::Shared& ring, CopyRing::Mirror& counts,
                                 std::uint32_t worker, std::uint32_t workers,
                                 const std::uint64_t* stop) {
  const std::uint64_t resumed = await_count(counts.done, 0, stop);
  if (resumed == 0) return;
  const std::uint64_t lanes = blockDim.x;
  for (std::uint64_t window = (resumed - 1) / lanes / workers * workers + worker;;
       window += workers) {
    for (std::uint64_t at = greater(resumed - 1, window * lanes); at < (window + 1) * lanes;) {
      const std::uint64_t published = await_count(counts.published, at + 1, stop);
      if (published == 0) return;
      const std::uint64_t end = lesser(published - 1, (window + 1) * lanes);
      if (!work_off(ring, counts, at, end, stop)) return;
      at = end;
    }
  }
}

__global__ void copy_for_drives(const CopyArguments arguments) {
  const std::uint32_t blocks = CopyArguments::kMirrors + arguments.workers;
  const std::uint32_t role = blockIdx.x % blocks;
  CopyRing::Shared& ring = arguments.rings[blockIdx.x / blocks];
  CopyRing::Mirror& counts = arguments.mirrors[blockIdx.x / blocks];
  if (threadIdx.x == 0)
    gpu::update(*arguments.resident, gpu::Update::add, 1, Order::relaxed, Scope::system);
  if (role == 0)
    return mirror(ring.published, Scope::system, counts.published, Scope::device, arguments.stop);
  if (role == 1)
    return mirror(counts.done, Scope::device, ring.done, Scope::system, arguments.stop);
  work(ring, counts, role - CopyArguments::kMirrors, arguments.workers, arguments.stop);
}

}  // namespace copying
}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim

PEERLANE_EXPORT_KERNEL(peerlane::sim::CopyArguments, peerlane::sim::copying::copy_for_drives)
