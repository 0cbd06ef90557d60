#include "models/core/arena.hpp"

#include <algorithm>
#include <new>

#include "drivers/gpu/arithmetic.hpp"
#include "drivers/gpu/pages.hpp"

namespace peerlane::models {

void* Arena::allocate(std::size_t bytes) {
  static constexpr std::align_val_t kLine{64};
  if (bytes > chunk_bytes_ - used_) {
    chunk_bytes_ = std::max(bytes, std::min<std::size_t>(2 * chunk_bytes_, 32 * kMiB));
    used_ = 0;
    if (chunk_bytes_ < gpu::kHugePage / 4) {
      chunks_.emplace_back(static_cast<std::byte*>(operator new(chunk_bytes_, kLine)),
                           [](std::byte* chunk) { operator delete(chunk, kLine); });
    } else {
      chunk_bytes_ = align_up(chunk_bytes_, gpu::kHugePage);
      gpu::expect_dense_use(chunks_.emplace_back(gpu::reserve_pages(chunk_bytes_)).get(),
                            chunk_bytes_);
    }
  }
  used_ += bytes;
  return chunks_.back().get() + used_ - bytes;
}

}  // namespace peerlane::models
