// The kernel of the file system's scenarios. Its mutants recompile it, so it holds nothing else.

#include "drivers/fs/service.hpp"
#include "drivers/gpu/kernel.hpp"
#include "sim/verify/file_kernel.hpp"

namespace peerlane::sim {
inline namespace PEERLANE_BUILD {

__global__ void follow_file_oracle(const FileArguments run) {
  if (fs::serve(run.handle)) return;
  const std::uint32_t index = fs::client_index(run.handle);
  fs::Client client(run.handle, index);
  for (FileOracle::Step step;
       (step = run.oracle->next(index, gpu::now())).call != fs::Call::leave;) {
    if (step.call == fs::Call::write) std::memcpy(step.frame, step.data, step.length);
    const fs::Reply reply = make_call(client, step, step.frame);
    if (step.call == fs::Call::read) std::memcpy(step.data, step.frame, reply.count);
    run.oracle->judge(index, step, reply, gpu::now());
  }
  client.leave();
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim

PEERLANE_EXPORT_KERNEL(peerlane::sim::FileArguments, peerlane::sim::follow_file_oracle)
