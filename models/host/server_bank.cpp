#include "models/host/server_bank.hpp"

namespace peerlane::models {

ServerBank::ServerBank(Context& context, const std::string& owner, const std::string& name,
                       std::uint32_t count)
    : events_(context.events), servers_(count) {
  context.meters.add({Meters::Kind::resource, owner, name, [this](Time now) {
                        double busy = 0;
                        for (const Server& server : servers_) busy += to_seconds(server.busy(now));
                        return busy / static_cast<double>(servers_.size());
                      }});
}

Until ServerBank::work(Time duration) {
  const auto later = [](const Server& a, const Server& b) { return a.free_at() > b.free_at(); };
  std::pop_heap(servers_.begin(), servers_.end(), later);
  const Time end = servers_.back().reserve(events_.now(), duration);
  std::push_heap(servers_.begin(), servers_.end(), later);
  return {events_, end};
}

}  // namespace peerlane::models
