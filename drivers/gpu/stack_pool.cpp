#include "drivers/gpu/stack_pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "drivers/gpu/arithmetic.hpp"
#include "drivers/gpu/pages.hpp"
#include "drivers/gpu/stack_fault.hpp"

namespace peerlane::gpu {
namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kGuardBytes = kPage + Stack::kReserve;
// MADV_GUARD_INSTALL and MADV_GUARD_REMOVE, which older headers lack.
constexpr int kInstallMarkers = 102;
constexpr int kRemoveMarkers = 103;

std::atomic<std::size_t> protected_stacks = 0;

}  // namespace

bool Stack::open_reserve(const void* address) {
  std::byte* reserve = bytes.data() - kReserve;
  if (guard == Guard::none || address < reserve || address >= bytes.data()) return false;
  const Guard was = std::exchange(guard, Guard::none);
  return (was == Guard::marker ? madvise(reserve, kReserve, kRemoveMarkers)
                               : mprotect(reserve, kReserve, PROT_READ | PROT_WRITE)) == 0;
}

StackPool::~StackPool() {
  protected_stacks -= protected_;
}

Guard StackPool::guard(std::byte* start, std::size_t bytes) {
  // A guard of larger pages would reach into the stack.
  if (getpagesize() != kPage) return Guard::none;
  if (best_ == Guard::marker && madvise(start, bytes, kInstallMarkers) != 0)
    best_ = Guard::protection;
  if (best_ != Guard::protection) return best_;
  if (protected_stacks >= kMostProtected || mprotect(start, bytes, PROT_NONE) != 0)
    return Guard::none;
  ++protected_stacks;
  ++protected_;
  return Guard::protection;
}

Stack StackPool::take() {
  constexpr std::size_t kStacksPerSlab = 256;
  const std::size_t stride = align_up(stack_bytes_, kPage) + kGuardBytes + kPage;
  const std::size_t index = taken_++ % kStacksPerSlab;
  if (index == 0) {
    catch_stack_faults();
    // A slab's first stride is spare, and an overflow that goes on faults at its first page.
    slabs_.push_back(reserve_pages((kStacksPerSlab + 2) * stride));
    mprotect(slabs_.back().get(), kPage, PROT_NONE);
  }
  // A stack ends in the page where the next one's canary would lie. These edges are staggered, so
  // that the tops of stacks do not share cache sets.
  const auto page = [&](std::size_t at) { return slabs_.back().get() + (at + 1) * stride + kPage; };
  const auto edge = [&](std::size_t at) { return page(at) - 64 * (1 + at % 29); };
  const Guard kind = guard(page(index), kGuardBytes);
  return {{kind == Guard::none ? edge(index) : page(index) + kGuardBytes, edge(index + 1)}, kind};
}

}  // namespace peerlane::gpu
