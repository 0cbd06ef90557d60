#include "sim/hil/meeting.hpp"

namespace peerlane::sim {

bool kernels_meet(gpu::Host& one, gpu::Host& other, Nanoseconds patience) {
  const gpu::Memory counts = one.allocate_array<MeetingArguments::Counts>(1);
  const MeetingArguments arguments{counts.as<MeetingArguments::Counts>(), patience};
  one.prepare(gpu::kernel_taking<MeetingArguments>());
  one.start(gpu::Grid::covering(1), arguments);
  other.start(gpu::Grid::covering(1), arguments);
  while (one.running() || other.running()) one.idle(Nanoseconds::max());
  return one.download(&arguments.counts->met) == 2;
}

}  // namespace peerlane::sim
