#include "drivers/gpu/fiber.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "drivers/gpu/arithmetic.hpp"

namespace peerlane::gpu {
namespace {

constexpr std::size_t kStackBytes = 32 * kKiB;

/// Writes only the far end of its frame, and has returned before anything can look at it.
template <std::size_t Bytes>
[[gnu::noinline]] void write_far_end() {
  std::array<volatile char, Bytes> bytes;
  for (std::size_t i = 0; i < 4 * kKiB; ++i) bytes[i] = 1;
}

template <std::size_t Bytes>
[[gnu::noinline]] void write_whole_frame() {
  std::array<volatile char, Bytes> bytes;
  for (volatile char& byte : bytes) byte = 1;
}

/// Whether a fiber on that stack shows an overflow after it has called `work`.
bool overflows(const Stack& stack, void (*work)()) {
  const Fiber::Body body = [](void* argument) {
    (*static_cast<void (**)()>(argument))();
    Fiber::running()->suspend();
  };
  Fiber fiber(stack, body, static_cast<void*>(&work));
  fiber.resume();
  return fiber.overflowed();
}

class GuardedFiber : public testing::TestWithParam<Guard> {};

TEST_P(GuardedFiber, MayUseItsWholeStack) {
  StackPool pool(kStackBytes, GetParam());
  for (int i = 0; i < 30; ++i) EXPECT_FALSE(overflows(pool.take(), write_whole_frame<30 * kKiB>));
}

TEST_P(GuardedFiber, ShowsAnOverflowThatHasReturnedAndLeavesItsNeighbourAlone) {
  StackPool pool(kStackBytes, GetParam());
  const Stack neighbour = pool.take();
  EXPECT_TRUE(overflows(pool.take(), write_far_end<60 * kKiB>));
  EXPECT_EQ(std::ranges::count(neighbour.bytes, std::byte{0}), neighbour.bytes.size());
}

TEST_P(GuardedFiber, EndsTheProgramBeforeAFrameReachesItsNeighbour) {
  StackPool pool(kStackBytes, GetParam());
  pool.take();
  EXPECT_EXIT(overflows(pool.take(), write_far_end<78 * kKiB>), testing::ExitedWithCode(1),
              "overflowed its stack");
}

INSTANTIATE_TEST_SUITE_P(Guards, GuardedFiber, testing::Values(Guard::marker, Guard::protection),
                         [](const auto& one) {
                           return one.param == Guard::marker ? "marker" : "protection";
                         });

TEST(Fiber, WithoutAGuardHasItsRoomAndACanary) {
  StackPool pool(kStackBytes, Guard::none);
  EXPECT_FALSE(overflows(pool.take(), write_whole_frame<60 * kKiB>));
  EXPECT_TRUE(overflows(pool.take(), write_whole_frame<78 * kKiB>));
}

TEST(StackPool, LeavesTheProcessMostOfItsMappings) {
  for (int round = 0; round < 2; ++round) {
    StackPool pool(kStackBytes, Guard::protection);
    std::size_t guarded = 0;
    for (std::size_t i = 0; i < StackPool::kMostProtected + 10; ++i)
      guarded += pool.take().guard == Guard::protection ? 1 : 0;
    EXPECT_EQ(guarded, StackPool::kMostProtected);
  }
}

}  // namespace
}  // namespace peerlane::gpu
