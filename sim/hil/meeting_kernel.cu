#include "drivers/gpu/device.hpp"
#include "drivers/gpu/kernel.hpp"
#include "sim/hil/meeting.hpp"

namespace peerlane::sim {
inline namespace PEERLANE_BUILD {

__global__ void meet_other_kernel(const MeetingArguments arguments) {
  MeetingArguments::Counts& counts = *arguments.counts;
  gpu::update(counts.arrived, gpu::Update::add, 1, gpu::Order::relaxed, gpu::Scope::device);
  if (gpu::wait(gpu::at_least(counts.arrived, 2, gpu::Scope::device),
                gpu::Limit{.deadline = gpu::now() + arguments.patience}) == gpu::Woken::first) {
    gpu::update(counts.met, gpu::Update::add, 1, gpu::Order::relaxed, gpu::Scope::device);
  }
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim

PEERLANE_EXPORT_KERNEL(peerlane::sim::MeetingArguments, peerlane::sim::meet_other_kernel)
