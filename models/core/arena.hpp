#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace peerlane::models {

/// Memory for many small objects that live as long as it does. They lie side by side, and in huge
/// pages once there are many, so that a large simulation misses the TLB less.
class Arena {
 public:
  /// Calls for one arena ask for the same size, which is a multiple of the alignment they need.
  void* allocate(std::size_t bytes);

 private:
  std::vector<std::shared_ptr<std::byte>> chunks_;
  std::size_t chunk_bytes_ = 0;
  std::size_t used_ = 0;  ///< Of the latest chunk.
};

}  // namespace peerlane::models
