#include "drivers/gpu/kernel.hpp"
#include "drivers/nvme/queue.hpp"
#include "sim/backends/hw_doorbell.hpp"

namespace peerlane::sim {
inline namespace PEERLANE_BUILD {

__global__ void ring_once(const DoorbellArguments arguments) {
  nvme::protocol::ring_doorbell(arguments.doorbell, arguments.value);
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim

PEERLANE_EXPORT_KERNEL(peerlane::sim::DoorbellArguments, peerlane::sim::ring_once)
