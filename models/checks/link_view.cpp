#include "models/checks/link_view.hpp"

#include <fmt/core.h>

#include "models/pcie/endpoint.hpp"

namespace peerlane::models {

std::string describe_train(const pcie::Train& train) {
  constexpr std::array kKinds{"write", "read request", "completion"};
  return fmt::format("a {} of {} bytes at bus address {:#x} for {}",
                     kKinds.at(static_cast<std::size_t>(train.kind)), train.bytes,
                     raw(train.address), train.to->name());
}

}  // namespace peerlane::models
