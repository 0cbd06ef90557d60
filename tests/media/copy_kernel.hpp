#pragma once

#include "drivers/pmem/region.hpp"

namespace peerlane::test {

/// The grid's threads, as one team, copy `bytes` of `from` to the region, and then back to `to`.
struct PmemCopy {
  pmem::Region region;
  std::uint64_t offset;
  std::uint64_t bytes;
  const std::byte* from;  ///< Null leaves the region as it is.
  std::byte* to;          ///< Null reads nothing.
  std::uint32_t threads;
  bool persists;
  std::uint32_t* refused;  ///< Set when a call returned false.
};

}  // namespace peerlane::test
