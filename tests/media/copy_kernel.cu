#include "drivers/gpu/kernel.hpp"
#include "drivers/pmem/pmem.hpp"
#include "tests/media/copy_kernel.hpp"

namespace peerlane::test {
inline namespace PEERLANE_BUILD {

__global__ void copy_with_pmem(const PmemCopy copy) {
  const pmem::Team team{gpu::thread_index(), copy.threads};
  bool done = true;
  if (copy.from != nullptr)
    done = pmem::write(copy.region, copy.offset, copy.from, copy.bytes, team);
  if (copy.persists) pmem::persist(copy.region);
  if (copy.to != nullptr) done = pmem::read(copy.region, copy.offset, copy.to, copy.bytes, team);
  if (!done) gpu::store(*copy.refused, 1, gpu::Order::relaxed, gpu::Scope::system);
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::test

PEERLANE_EXPORT_KERNEL(peerlane::test::PmemCopy, peerlane::test::copy_with_pmem)
