#include "journal.hpp"

#include <cstring>

#include "sim/verify/fixture.hpp"

namespace {

constexpr unsigned kPages = 16;

using Journal = peerlane::MachineTest;

void write_and_check(peerlane::Trial& machine) {
  peerlane::nvme::Array& array = machine.array();
  const auto ready = machine.host().allocate_array<unsigned>(kPages);
  const auto failures = machine.host().allocate_array<unsigned>(1);
  start_journal(array.make_volume({.clients = kPages}), array.make_buffer(kPages * kPageBytes),
                kPages, ready.as<unsigned>(), failures.as<unsigned>());
  machine.wait();

  EXPECT_EQ(machine.host().download(failures.as<unsigned>()), 0U);
  const std::vector<std::byte> media = machine.load(0, 0, kPages * kPageBytes);
  for (unsigned i = 0, word = 0; i < kPages * kPageWords; ++i) {
    std::memcpy(&word, &media[i * sizeof(word)], sizeof(word));
    ASSERT_EQ(word, i);
  }
}

TEST_F(Journal, ReachesTheDrive) {
  expect("bytes_per_second>=1G");
  run(write_and_check, 20);
}

TEST_F(Journal, SharesAQueueOfTwo) {
  set("stack.queues=1");
  set("stack.queue_depth=2");
  run(write_and_check, 20);
}

TEST_F(Journal, SurvivesALostCompletion) {
  set("faults.lost_completion=#3");
  run(write_and_check, 20);
}

}  // namespace
