#include "drivers/gpu/kernel.hpp"
#include "drivers/gpu/work.hpp"
#include "drivers/nvme/async.hpp"
#include "drivers/nvme/lock_step.hpp"
#include "tests/fabric/kernels.hpp"

namespace peerlane::test {
inline namespace PEERLANE_BUILD {

__global__ void overlap(const OverlapArguments run) {
  constexpr std::uint64_t kPage = nvme::kPageSize;
  const auto expect = [&](bool holds) { run.report->surprises += holds ? 0 : 1; };
  nvme::AsyncRequest requests[2] = {{run.volume, 0}, {run.volume, 1}};
  for (std::uint64_t i = 0; i < 2; ++i) {
    run.buffer.data[i * kPage] = static_cast<std::byte>(i + 1);
    expect(requests[i].submit_write(i * kPage, kPage, run.buffer, i * kPage));
  }
  expect(!requests[0].submit_read(0, kPage, run.buffer, 0));
  for (nvme::AsyncRequest& request : requests) expect(request.wait() == nvme::Status::success);

  const Nanoseconds start = gpu::now();
  for (std::uint64_t i = 0; i < 2; ++i)
    expect(requests[i].submit_read(i * kPage, kPage, run.buffer, (1 - i) * kPage));
  gpu::compute(run.compute);
  for (int i = 1; i >= 0; --i) expect(requests[i].wait() == nvme::Status::success);
  run.report->reading = gpu::now() - start;
  expect(run.buffer.data[0] == std::byte{2} && run.buffer.data[kPage] == std::byte{1});

  requests[0].submit_read(run.volume.capacity, kPage, run.buffer, 0);
  expect(requests[0].wait() == nvme::Status::bad_request);
}

__global__ void one_round(const RoundArguments run) {
  const std::uint32_t thread = threadIdx.x;
  const nvme::LockStep own(run.volume, nvme::Discipline::block, 0, thread);
  run.statuses[thread] =
      own.transfer(thread % 2 == 0 ? nvme::IoOpcode::read : nvme::IoOpcode::write, 512 * thread,
                   512, run.buffer, 512 * thread);
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::test

PEERLANE_EXPORT_KERNEL(peerlane::test::OverlapArguments, peerlane::test::overlap)
PEERLANE_EXPORT_KERNEL(peerlane::test::RoundArguments, peerlane::test::one_round)
