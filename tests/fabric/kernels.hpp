#pragma once

#include "drivers/nvme/layout.hpp"

namespace peerlane::test {

/// One thread writes two pages, and reads them back in the other order while it computes.
struct OverlapArguments {
  nvme::Volume volume;
  nvme::Buffer buffer;
  Nanoseconds compute;
  struct Report {
    Nanoseconds reading;
    std::uint32_t surprises;
  } * report;
};

/// In one round of a block, the even threads read and the odd ones write.
struct RoundArguments {
  nvme::Volume volume;
  nvme::Buffer buffer;
  nvme::Status* statuses;
};

}  // namespace peerlane::test
