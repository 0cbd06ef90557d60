#include "models/core/event_queue.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "drivers/errors.hpp"
#include "drivers/gpu/arithmetic.hpp"

namespace peerlane::models {
namespace {

/// Schedules events at every distance, from within events too, and compares them with a sorted set.
class EventChecker {
 public:
  explicit EventChecker(std::uint64_t seed) : random_(seed) {}

  Time any_delay() {
    return Time(random_.below(4) == 0 ? 0 : random_.below(std::uint64_t{2} << random_.below(36)));
  }

  void add(Time delay) {
    Key& key = keys_.emplace_back(events.now() + delay, keys_.size());
    pending.insert(key);
    events.at<&EventChecker::fire>(key.first, *this, key);
  }

  using Key = std::pair<Time, std::size_t>;
  EventQueue events;
  std::set<Key> pending;

 private:
  void fire(Key& first) {
    for (Key* key = &first; key != nullptr && !testing::Test::HasFailure();) {
      carry_out(*key);
      key = random_.below(2) == 0 ? nullptr : events.take_next<&EventChecker::fire, Key>(*this);
    }
  }

  void carry_out(const Key& key) {
    ASSERT_EQ(key, *pending.begin());
    ASSERT_EQ(events.now(), key.first);
    pending.erase(key);
    const Time wish = events.now() + any_delay();
    if (events.skip_to(wish)) {
      ASSERT_TRUE(pending.empty() || pending.begin()->first > wish);
    }
    for (std::uint64_t i = random_.below(3); i != 0 && keys_.size() < 3000; --i) add(any_delay());
    // As at a launch, many are due at once.
    for (int i = keys_.size() < 3000 && random_.below(400) == 0 ? 200 : 0; i != 0; --i)
      add(Time(random_.below(3000)));
  }

  Random random_;
  std::deque<Key> keys_;
};

TEST(EventQueue, RunsEventsInOrderOfTimeAndThenOfScheduling) {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    EventChecker checker(seed);
    for (int i = 0; i < 1 + 7 * static_cast<int>(seed); ++i) checker.add(checker.any_delay());
    while (!checker.pending.empty() && !testing::Test::HasFailure()) {
      ASSERT_EQ(checker.events.next(), checker.pending.begin()->first);
      const Time limit = checker.events.now() + checker.any_delay();
      if (!checker.events.run(limit, 5)) continue;
      ASSERT_EQ(checker.events.now(), limit);
      ASSERT_TRUE(checker.pending.empty() || checker.pending.begin()->first > limit);
    }
    EXPECT_EQ(checker.events.next(), kNever);
  }
}

TEST(EventQueue, RefusesARunBeyondItsRange) {
  EventQueue events;
  events.at<&EventQueue::stop>(Time(kLongestRun) + 1s, events);
  EXPECT_THROW(events.run(kNever), InputError);
}

}  // namespace
}  // namespace peerlane::models
