#include "sim/hil/pinned_host.hpp"

#include <utility>

namespace peerlane::sim {

PinnedHost::~PinnedHost() {
  leaving_ = true;
  if (last_kernel_.valid()) last_kernel_.wait();
}

gpu::Memory PinnedHost::allocate(std::size_t bytes, gpu::Location location) {
  if (!running())
    std::erase_if(allocations_, [](const auto& held) { return held.use_count() == 1; });
  return {allocations_.emplace_back(pin_(bytes)), bytes, location};
}

void PinnedHost::launch(const gpu::Kernel& kernel, gpu::Grid grid, const void* arguments) {
  const auto* first = static_cast<const std::byte*>(arguments);
  auto run = [this, kernel, grid, copy = std::vector(first, first + kernel.argument_bytes),
              earlier = last_kernel_]() mutable {
    if (earlier.valid()) std::exchange(earlier, {}).get();
    if (leaving_) return;
    kernels_->launch(kernel, grid, copy.data());
    while (!leaving_ && kernels_->running()) kernels_->idle(Nanoseconds::max());
  };
  last_kernel_ = std::async(std::launch::async, std::move(run));
}

bool PinnedHost::running() {
  if (!last_kernel_.valid()) return false;
  if (last_kernel_.wait_for(Nanoseconds(0)) != std::future_status::ready) return true;
  last_kernel_.get();
  return false;
}

}  // namespace peerlane::sim
