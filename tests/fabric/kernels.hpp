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

}  // namespace peerlane::test
