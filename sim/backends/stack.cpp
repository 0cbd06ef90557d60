#include "sim/backends/stack.hpp"

#include "drivers/errors.hpp"
#include "sim/backends/run_options.hpp"

namespace peerlane::sim {

void with_array(Rig& rig, Result& result, const std::function<void(nvme::Array&)>& use) {
  try {
    nvme::Array array(rig.host(), rig.drives(), rig.traits().array);
    result.notes.insert(result.notes.end(), array.notes().begin(), array.notes().end());
    const Recorder recorder(rig.host(), rig.recording);
    array.set_journal(recorder.journal());
    use(array);
    array.supervise();
    result.notes.insert(result.notes.end(), array.resets().begin(), array.resets().end());
    if (!array.failure().empty()) result.error = array.failure();
    recorder.finish(result);
    array.shut_down();
  } catch (const DeviceError& error) {
    result.fail(error.what());
  }
  rig.report(result);
}

void await_kernels(Rig& rig, nvme::Array& array, const std::function<void()>& tend,
                   std::uint64_t* stop) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kGrace{500};
  gpu::Host& host = rig.host();
  Clock::time_point give_up_at = Clock::time_point::max();
  bool stopping = false;
  while (host.running()) {
    if (tend) tend();
    host.idle(Nanoseconds::max());
    array.supervise();
    if (const std::string trouble = rig.trouble(); !trouble.empty()) array.give_up(trouble);
    if (!stopping && (interrupt_requested || !array.failure().empty())) {
      stopping = true;
      give_up_at = Clock::now() + kGrace;
      if (stop != nullptr) host.signal(stop, 1, gpu::Location::device);
    }
    if (stopping && Clock::now() >= give_up_at) array.give_up("interrupted");
  }
  if (interrupt_requested) throw Interrupted();
  if (tend) tend();
}

}  // namespace peerlane::sim
