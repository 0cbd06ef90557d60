#include "sim/results/timeline.hpp"

#include <fmt/core.h>

#include <utility>

namespace peerlane::sim {

void Timeline::add(const Record& record) {
  if (kept_.size() < kKeptRequests) kept_.push_back(record);
  const std::int64_t start = record.request.arrival.count();
  const std::int64_t end = start + record.latency.count();
  end_ = std::max(end_, end + 1);
  for (; end_ > step_ * kSteps; step_ *= 2) {
    for (std::int64_t i = 1; i < kSteps; ++i) {
      const Step from = std::exchange(steps_[i], {});
      Step& to = steps_[i / 2];
      to = {to.requests + from.requests, to.bytes + from.bytes, to.outstanding + from.outstanding};
    }
  }
  for (std::int64_t i = start / step_; i <= end / step_; ++i) {
    steps_[i].outstanding +=
        static_cast<double>(std::min(end, (i + 1) * step_) - std::max(start, i * step_));
  }
  const Operation operation = record.request.operation;
  if (record.status != nvme::Status::success ||
      (operation != Operation::read && operation != Operation::write))
    return;
  steps_[end / step_].requests += 1;
  steps_[end / step_].bytes += static_cast<double>(record.request.length);
}

std::vector<Timeline::Step> Timeline::means() const {
  std::vector<Step> means;
  for (std::int64_t at = 0; at < end_; at += step_) {
    const Step& step = steps_[at / step_];
    const auto width = static_cast<double>(step_);
    means.push_back(
        {step.requests / width * 1e9, step.bytes / width * 1e9, step.outstanding / width});
  }
  return means;
}

void Timeline::report(Result& result) const {
  if (end_ == 0) return;
  result.set("timeline.step_us", static_cast<double>(step_) / 1000);
  for (const auto& [name, member] : {std::pair{"iops", &Step::requests},
                                     {"bytes_per_second", &Step::bytes},
                                     {"outstanding", &Step::outstanding}}) {
    std::vector<double> values;
    for (const Step& step : means()) values.push_back(step.*member);
    result.set(std::string("timeline.") + name, values);
  }
}

void Timeline::write_events(OutputFile& file) const {
  file.write(R"({"displayTimeUnit": "ns", "traceEvents": [)"
             "\n"
             R"({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "Peerlane"}})");
  const auto add_event = [&](char phase, const char* name, std::int64_t time,
                             const std::string& rest) {
    file.write(
        fmt::format(",\n"
                    R"({{"ph": "{}", "pid": 1, "tid": 1, "name": "{}", "ts": {}.{:03}, {}}})",
                    phase, name, time / 1000, time % 1000, rest));
  };
  std::int64_t time = 0;
  for (const Step& step : means()) {
    add_event('C', "IOPS", time, fmt::format(R"("args": {{"value": {}}})", step.requests));
    add_event('C', "GB/s", time, fmt::format(R"("args": {{"value": {}}})", step.bytes / 1e9));
    add_event('C', "outstanding", time,
              fmt::format(R"("args": {{"value": {}}})", step.outstanding));
    time += step_;
  }
  for (const Record& record : kept_) {
    const Request& request = record.request;
    const std::string identity =
        fmt::format(R"("cat": "request", "id": "{}-{}")", record.job, record.index);
    add_event('b', name_of(request.operation), request.arrival.count(),
              fmt::format(R"({}, "args": {{"offset": {}, "length": {}, "status": {}}})", identity,
                          request.offset, request.length, static_cast<unsigned>(record.status)));
    add_event('e', name_of(request.operation), (request.arrival + record.latency).count(),
              identity);
  }
  file.write("\n]}\n");
}

}  // namespace peerlane::sim
