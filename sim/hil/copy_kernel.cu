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

PEERLANE_DEVICE inline std::uint32_t window_slots() {
  return lesser(blockDim.x, CopyArguments::kWindow);
}

/// Keeps `to` at what `read` returns to every live lane, given its own last answer.
template <class Read>
PEERLANE_DEVICE void mirror(std::uint64_t& to, Scope scope, const std::uint64_t* stop, Read read) {
  constexpr std::uint32_t kBusyPolls = 256;
  std::uint64_t last = gpu::load(to, Order::relaxed, scope);
  // A look at host memory takes a microsecond, so this does not use `wait` and then look again.
  for (std::uint32_t polls = 0;; ++polls) {
    if (polls % 16 == 0 &&
        __shfl_sync(kAllLanes, gpu::load(*stop, Order::relaxed, Scope::system), 0) != 0)
      return;
    const std::uint64_t count = read(last);
    if (count == last) {
      gpu::sleep_until(gpu::now() + Nanoseconds(polls < kBusyPolls ? 100 : 1000));
      continue;
    }
    last = count;
    if (threadIdx.x == 0) gpu::store(to, count, Order::release, scope);
    if (polls > kBusyPolls) polls = 0;
  }
}

/// How many slots are finished without a gap, of which `known` were before. Each lane looks at one
/// window.
PEERLANE_DEVICE inline std::uint64_t finished(const CopyRing::Mirror& counts, std::uint32_t workers,
                                              std::uint64_t known) {
  const std::uint64_t window = known / window_slots() + threadIdx.x;
  const std::uint64_t begin = window * window_slots();
  const std::uint64_t end = begin + window_slots();
  const std::uint64_t done =
      gpu::load(counts.workers[window % workers].done, Order::acquire, Scope::device);
  __syncwarp();
  const unsigned gaps = __ballot_sync(kAllLanes, done < end || threadIdx.x + 1 == workers ? 1 : 0);
  return __shfl_sync(kAllLanes, lesser(greater(done, begin), end), __ffs(gaps) - 1);
}

#ifdef __CUDACC__

/// Moves the slots' bytes, 16 a lane. The first lanes bring one slot's `copy` each. All loads go
/// out before the first store, since each crosses the link.
__device__ inline void move_bytes(std::byte* staging, std::uint64_t own) {
  const std::uint32_t at = threadIdx.x * sizeof(uint4);
  const auto ends = [&](std::uint64_t copy, std::uint32_t slot, bool source) {
    const bool in_gpu = ((copy & Slot::kFromGpu) != 0) == source;
    return in_gpu ? Slot::memory_of(copy) : staging + slot * CopyRing::kSlotBytes;
  };
  if (__any_sync(kAllLanes, (own | Slot::bytes_of(own)) % sizeof(uint4) != 0)) {
    for (std::uint32_t slot = 0; slot < CopyArguments::kWindow; ++slot) {
      const std::uint64_t copy = __shfl_sync(kAllLanes, own, slot);
      for (std::uint32_t word = threadIdx.x; word < Slot::bytes_of(copy) / 4; word += warpSize) {
        reinterpret_cast<unsigned*>(ends(copy, slot, false))[word] =
            __ldcv(reinterpret_cast<unsigned*>(ends(copy, slot, true)) + word);
      }
    }
    return;
  }
  uint4 values[CopyArguments::kWindow];
#pragma unroll
  for (std::uint32_t slot = 0; slot < CopyArguments::kWindow; ++slot) {
    const std::uint64_t copy = __shfl_sync(kAllLanes, own, slot);
    if (at < Slot::bytes_of(copy))
      values[slot] = __ldcv(reinterpret_cast<uint4*>(ends(copy, slot, true) + at));
  }
#pragma unroll
  for (std::uint32_t slot = 0; slot < CopyArguments::kWindow; ++slot) {
    const std::uint64_t copy = __shfl_sync(kAllLanes, own, slot);
    if (at < Slot::bytes_of(copy))
      *reinterpret_cast<uint4*>(ends(copy, slot, false) + at) = values[slot];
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
inline void move_bytes(std::byte* staging, std::uint64_t copy) {
  if (Slot::bytes_of(copy) == 0) return;
  const bool from_gpu = (copy & Slot::kFromGpu) != 0;
  std::memcpy(from_gpu ? staging : Slot::memory_of(copy),
              from_gpu ? Slot::memory_of(copy) : staging, Slot::bytes_of(copy));
}

inline Slot read_slot(const Slot& slot) {
  return slot;
}

#endif

/// Whether the other workers have moved the bytes of every earlier window. Each lane asks one.
PEERLANE_DEVICE inline bool earlier_moved(const CopyRing::Mirror& counts, std::uint32_t workers,
                                          std::uint64_t window) {
  const std::uint64_t back = threadIdx.x + 1;
  const bool moved = back >= workers || back > window ||
                     gpu::load(counts.workers[(window - back) % workers].copied, Order::acquire,
                               Scope::device) >= (window - back + 1) * window_slots();
  __syncwarp();
  return __all_sync(kAllLanes, moved ? 1 : 0) != 0;
}

/// Works off one window from the slot `at` on, with a lane for each slot. The bytes of the slots
/// below `moved` are left alone. Returns false when the kernel must stop.
///
/// It goes on copying while its completions wait for earlier windows. Otherwise windows that arrive
/// in pieces would wait for each other in a chain.
PEERLANE_DEVICE inline bool work_off(CopyRing::Shared& ring, CopyRing::Mirror& counts,
                                     std::uint32_t workers, std::uint64_t at, std::uint64_t moved,
                                     const std::uint64_t* stop) {
  const std::uint64_t window = at / window_slots();
  const std::uint64_t begin = window * window_slots();
  const std::uint64_t end = begin + window_slots();
  const std::uint64_t index = begin + threadIdx.x;
  CopyRing::Mirror::Progress& own = counts.workers[window % workers];
  Slot slot{};
  for (std::uint64_t taken = at; at < end;) {
    const std::uint64_t published = await_count(counts.published, at + 1, stop);
    if (published == 0) return false;
    if (const std::uint64_t limit = lesser(published - 1, end); limit > taken) {
      const bool fresh = index >= taken && index < limit;
      if (fresh) slot = read_slot(ring.slots[index % CopyRing::kSlots]);
      move_bytes(ring.staging + begin % CopyRing::kSlots * CopyRing::kSlotBytes,
                 fresh && index >= moved ? slot.copy : 0);
      taken = limit;
      __syncwarp();
      if (threadIdx.x == 0) gpu::store(own.copied, taken, Order::release, Scope::device);
    }
    if (!earlier_moved(counts, workers, window)) continue;
    if (index >= at && index < taken && slot.entry != nullptr) {
      slot.entry->dw0 = slot.completion.dw0;
      slot.entry->dw1 = slot.completion.dw1;
      slot.entry->sqhd = slot.completion.sqhd;
      slot.entry->sqid = slot.completion.sqid;
      // Orders this warp's copies, and the earlier ones that it has acquired, before the phase tag.
      gpu::store(slot.entry->dw3, slot.completion.dw3, Order::release, Scope::device);
    }
    at = taken;
    __syncwarp();
    if (threadIdx.x == 0) gpu::store(own.done, at, Order::release, Scope::device);
  }
  return true;
}

/// The slots fall into windows, which the workers take in turn.
PEERLANE_DEVICE inline void work(CopyRing::Shared& ring, CopyRing::Mirror& counts,
                                 std::uint32_t worker, std::uint32_t workers,
                                 const std::uint64_t* stop) {
  const std::uint64_t slots = window_slots();
  // Bytes that were moved before a stop may belong to their owners again.
  const std::uint64_t moved =
      gpu::load(counts.workers[worker].copied, Order::relaxed, Scope::device);
  const std::uint64_t done = gpu::load(counts.workers[worker].done, Order::relaxed, Scope::device);
  __syncwarp();
  for (std::uint64_t window = done == 0 ? worker : (done - 1) / slots;; window += workers) {
    const std::uint64_t at = greater(done, window * slots);
    if (at < (window + 1) * slots && !work_off(ring, counts, workers, at, moved, stop)) return;
  }
}

__global__ void copy_for_drives(const CopyArguments arguments) {
  const std::uint32_t blocks = CopyArguments::kMirrors + arguments.workers;
  const std::uint32_t role = blockIdx.x % blocks;
  CopyRing::Shared& ring = arguments.rings[blockIdx.x / blocks];
  CopyRing::Mirror& counts = arguments.mirrors[blockIdx.x / blocks];
  if (threadIdx.x == 0)
    gpu::update(*arguments.resident, gpu::Update::add, 1, Order::relaxed, Scope::system);
  if (role == 0) {
    if (threadIdx.x != 0) return;
    return mirror(counts.published, Scope::device, arguments.stop, [&](std::uint64_t) {
      return gpu::load(ring.published, Order::acquire, Scope::system);
    });
  }
  if (role == 1) {
    return mirror(ring.done, Scope::system, arguments.stop,
                  [&](std::uint64_t last) { return finished(counts, arguments.workers, last); });
  }
  work(ring, counts, role - CopyArguments::kMirrors, arguments.workers, arguments.stop);
}

}  // namespace copying
}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim

PEERLANE_EXPORT_KERNEL(peerlane::sim::CopyArguments, peerlane::sim::copying::copy_for_drives)
