#pragma once

#include "models/core/context.hpp"
#include "models/host/task.hpp"

namespace peerlane::models {

/// Equal servers with one queue, such as the cores of a host. A job keeps its server to its end.
class ServerBank {
 public:
  ServerBank(Context& context, const std::string& owner, const std::string& name,
             std::uint32_t count);
  ServerBank(const ServerBank&) = delete;
  ServerBank& operator=(const ServerBank&) = delete;

  /// `co_await` it to wait for the job's end.
  Until work(Time duration);

 private:
  EventQueue& events_;
  std::vector<Server> servers_;  ///< A heap, with the first to be free in front.
};

}  // namespace peerlane::models
