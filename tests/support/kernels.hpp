#pragma once

#include <functional>

#include "drivers/gpu/device.hpp"
#include "drivers/gpu/host.hpp"

namespace peerlane::test {

/// Launches `body` as a kernel in simulation. It must outlast the kernel.
inline void launch(gpu::Host& host, gpu::Grid grid, const std::function<void()>& body) {
  using Body = const std::function<void()>*;
  const Body arguments = &body;
  host.launch({.sim = [](const void* held) { (**static_cast<const Body*>(held))(); },
               .argument_bytes = sizeof(void*)},
              grid, &arguments);
}

/// The same, until it has ended.
inline void run_kernel(gpu::Host& host, gpu::Grid grid, const std::function<void()>& body) {
  launch(host, grid, body);
  while (host.running()) host.idle(Nanoseconds::max());
}

}  // namespace peerlane::test
