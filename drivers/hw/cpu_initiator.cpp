#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <set>
#include <stdexcept>

#include "drivers/gpu/native_host.hpp"
#include "drivers/hw/initiator.hpp"

namespace peerlane::hw {
namespace {

/// Puts device memory in memory files, which is what udmabuf can export.
class MemoryFileHost : public gpu::NativeHost {
 public:
  using NativeHost::NativeHost;

  gpu::Memory allocate(std::size_t bytes, gpu::Location location) override {
    gpu::Memory memory = NativeHost::allocate(bytes, location);
    if (location == gpu::Location::host) return memory;
    const std::size_t whole = align_up(greater<std::size_t>(bytes, 1), gpu::Memory::kAlignment);
    Descriptor file(memfd_create("peerlane", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || ftruncate(file.number(), static_cast<off_t>(whole)) != 0 ||
        fcntl(file.number(), F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
        mmap(memory.bytes.get(), whole, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             file.number(), 0) == MAP_FAILED) {
      fail_to("make a memory file of " + std::to_string(whole) + " bytes");
    }
    std::erase_if(files_, [](const auto& entry) { return entry.first.expired(); });
    files_[memory.bytes] = std::move(file);
    return memory;
  }

  [[nodiscard]] const Descriptor& file_of(const gpu::Memory& memory) const {
    return files_.at(memory.bytes);
  }

 private:
  std::map<std::weak_ptr<std::byte>, Descriptor, std::owner_less<>> files_;
};

template <class Host>
class CpuInitiator : public Initiator {
 public:
  explicit CpuInitiator(unsigned cpu_threads) : host_(cpu_threads) {}

  Host& host() override { return host_; }
  [[nodiscard]] std::string name() const override { return "this CPU"; }

  gpu::Register reach(const std::shared_ptr<std::byte>& bar, std::uint32_t offset) override {
    bars_.insert(bar);
    return gpu::Register{reinterpret_cast<std::uintptr_t>(bar.get() + offset)};
  }

  [[nodiscard]] std::uint64_t exported_page_size() const override { return 0; }
  Descriptor export_memory(const gpu::Memory& /*memory*/, std::uint64_t /*bytes*/) override {
    throw std::logic_error("a CPU's memory is not exported");
  }

 private:
  // The host comes last, so that its threads end before the registers are unmapped.
  std::set<std::shared_ptr<std::byte>> bars_;
  Host host_;
};

class UdmabufInitiator : public CpuInitiator<MemoryFileHost> {
 public:
  explicit UdmabufInitiator(unsigned cpu_threads)
      : CpuInitiator(cpu_threads), exporter_("/dev/udmabuf", O_RDWR) {
    if (!exporter_)
      fail_to("open /dev/udmabuf", errno == ENOENT ? "the kernel needs CONFIG_UDMABUF" : "");
  }

  [[nodiscard]] std::uint64_t exported_page_size() const override { return getpagesize(); }

  Descriptor export_memory(const gpu::Memory& memory, std::uint64_t bytes) override {
    udmabuf_create request{.memfd = static_cast<std::uint32_t>(host().file_of(memory).number()),
                           .flags = UDMABUF_FLAGS_CLOEXEC,
                           .size = bytes};
    Descriptor buffer(ioctl(exporter_.number(), UDMABUF_CREATE, &request));
    if (!buffer) {
      fail_to("export " + std::to_string(bytes) + " bytes through udmabuf",
              "its limit is /sys/module/udmabuf/parameters/size_limit_mb");
    }
    return buffer;
  }

 private:
  Descriptor exporter_;
};

}  // namespace

std::unique_ptr<Initiator> make_cpu_initiator(unsigned cpu_threads) {
  return std::make_unique<CpuInitiator<gpu::NativeHost>>(cpu_threads);
}

std::unique_ptr<Initiator> make_udmabuf_initiator(unsigned cpu_threads) {
  return std::make_unique<UdmabufInitiator>(cpu_threads);
}

}  // namespace peerlane::hw
