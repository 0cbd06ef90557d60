#include "tests/verify/overflow.hpp"

#include <gmock/gmock.h>

#include "sim/verify/trial.hpp"

namespace peerlane {
namespace {

/// The run's error. Like many a program, the kernel's launcher ignores what CUDA's calls return.
std::string overflow_in_machine(Overflow how, unsigned thread, const std::string& stack = "32KiB") {
  sim::Trial trial({.machine = sim::load_machine({.set = {"gpu.stack_size=" + stack}})});
  return trial.run([&] { overflow_stack(how, thread); }).error;
}

TEST(StackOverflow, IsReportedThoughTheArrayIsBarelyUsed) {
  EXPECT_THAT(overflow_in_machine(Overflow::large_array, 0),
              testing::HasSubstr("thread 0 overflowed its stack of 32768 bytes"));
  EXPECT_EQ(overflow_in_machine(Overflow::large_array, 0, "128KiB"), "");
}

TEST(StackOverflow, EndsTheProgramWithAMessageWhenItRunsAway) {
  EXPECT_EXIT(overflow_in_machine(Overflow::recursion, 0), testing::ExitedWithCode(1),
              "thread 0 overflowed its stack");
  EXPECT_EXIT(overflow_in_machine(Overflow::huge_array, 40), testing::ExitedWithCode(1),
              "thread 40 overflowed its stack");
}

}  // namespace
}  // namespace peerlane
