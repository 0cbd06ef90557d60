#include "traces/profile.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "traces/spool.hpp"

namespace peerlane::traces {
namespace {

std::uint64_t footprint_of(const Trace& trace) {
  const Spool sorted = sorted_by_address(trace);
  std::vector<std::uint64_t> ends(trace.summary().volumes.size());
  std::uint64_t bytes = 0;
  for (const auto cursor = sorted.cursor();
       const std::optional<Request> request = cursor->next();) {
    std::uint64_t& end = ends[request->volume];
    const std::uint64_t start = std::max(end, request->offset);
    end = std::max(end, request->offset + request->length);
    if (__builtin_add_overflow(bytes, end - start, &bytes)) return ~std::uint64_t{0};
  }
  return bytes;
}

}  // namespace

Profile::Profile(const Trace& trace) : footprint(footprint_of(trace)) {
  std::vector<std::uint64_t> ends(trace.summary().volumes.size(), ~std::uint64_t{0});
  std::chrono::milliseconds window{};
  std::uint64_t in_window = 0;
  for (const auto cursor = trace.cursor(); const std::optional<Request> request = cursor->next();) {
    if (request->length == 0 || request->operation == Operation::deallocate) continue;
    ++transfers;
    ++by_length[std::bit_width(request->length - 1)];
    if ((request->offset | request->length) % 512 == 0) ++aligned_512;
    if ((request->offset | request->length) % 4096 == 0) ++aligned_4096;
    if (ends[request->volume] == request->offset) ++sequential;
    ends[request->volume] = request->offset + request->length;
    const auto now = std::chrono::floor<std::chrono::milliseconds>(request->time);
    in_window = now == window ? in_window + 1 : 1;
    window = now;
    busiest_millisecond = std::max(busiest_millisecond, in_window);
  }
}

}  // namespace peerlane::traces
