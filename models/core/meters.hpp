#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "models/core/time.hpp"

namespace peerlane::models {

/// Something that does one job at a time, in the order in which they were reserved.
class Server {
 public:
  /// Returns when the job ends.
  Time reserve(Time earliest, Time duration) {
    busy_ += duration;
    return free_at_ = std::max(free_at_, earliest) + duration;
  }

  [[nodiscard]] Time free_at() const { return free_at_; }
  /// How long it has worked up to `now`.
  [[nodiscard]] Time busy(Time now) const {
    return std::max(Time{}, busy_ - std::max(Time{}, free_at_ - now));
  }

 private:
  Time free_at_{};
  Time busy_{};
};

/// A count of things present, summed over time.
class Level {
 public:
  void change(Time now, std::int64_t by) {
    sum_ += static_cast<double>(count_) * static_cast<double>((now - since_).count());
    since_ = now;
    count_ += by;
  }

  /// In seconds, summed over the things.
  [[nodiscard]] double total(Time now) const {
    return sum_ * 1e-12 + static_cast<double>(count_) * to_seconds(now - since_);
  }

 private:
  std::int64_t count_ = 0;
  Time since_{};
  double sum_ = 0;
};

/// A condition that holds work up, and how long it has held.
class Stall {
 public:
  void set(Time now, bool holds) {
    if (holds == holds_) return;
    if (holds_) before_ += now - since_;
    holds_ = holds;
    since_ = now;
  }

  [[nodiscard]] bool holds() const { return holds_; }
  [[nodiscard]] Time total(Time now) const { return before_ + (holds_ ? now - since_ : Time{}); }

 private:
  bool holds_ = false;
  Time since_{};
  Time before_{};
};

/// Quantities that only grow. A report reads them before and after a load. Reading changes nothing.
class Meters {
 public:
  enum class Kind : std::uint8_t {
    resource,  ///< Seconds for which something that can limit throughput was busy.
    stage,     ///< Seconds that commands spent in one stage, summed over them.
    counter,
    stall,  ///< Seconds for which work was held up by one cause.
  };
  struct Meter {
    Kind kind;
    std::string owner;  ///< The part of the machine, such as "ssd0".
    std::string name;
    std::function<double(Time now)> read;
  };

  void add(Meter meter) { meters_.push_back(std::move(meter)); }
  void add(const std::string& owner, std::string name, const Server& server) {
    add({Kind::resource, owner, std::move(name),
         [&server](Time now) { return to_seconds(server.busy(now)); }});
  }
  void add(const std::string& owner, std::string name, const Stall& stall) {
    add({Kind::stall, owner, std::move(name),
         [&stall](Time now) { return to_seconds(stall.total(now)); }});
  }
  void add(const std::string& owner, std::string name, const std::uint64_t& counter) {
    add({Kind::counter, owner, std::move(name),
         [&counter](Time) { return static_cast<double>(counter); }});
  }

  [[nodiscard]] const std::vector<Meter>& all() const { return meters_; }
  /// One value for each of `all`.
  [[nodiscard]] std::vector<double> read(Time now) const {
    std::vector<double> values;
    values.reserve(meters_.size());
    for (const Meter& meter : meters_) values.push_back(meter.read(now));
    return values;
  }

 private:
  std::vector<Meter> meters_;
};

}  // namespace peerlane::models
