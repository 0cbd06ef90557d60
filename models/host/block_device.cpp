#include "models/host/block_device.hpp"

#include <list>

namespace peerlane::models {
namespace {

/// Transfers that a task waits for together.
class TransferGroup : public Sleeper {
 public:
  void start(pcie::Endpoint& device, BusAddress address, std::span<std::byte> data, bool write) {
    Part& part = parts_.emplace_back(*this);
    part.write = write;
    part.address = address;
    part.data = data;
    ++running_;
    device.start(part);
  }

  [[nodiscard]] bool await_ready() const { return running_ == 0; }
  void await_suspend(std::coroutine_handle<> waiter) { task = waiter; }

 private:
  struct Part : pcie::Transfer {
    explicit Part(TransferGroup& owner) : group(owner) {}
    void done() override {
      if (--group.running_ == 0) group.wake();
    }
    TransferGroup& group;
  };

  std::list<Part> parts_;
  std::size_t running_ = 0;
};

}  // namespace

Task move_by_dma(pcie::Endpoint& device, std::span<std::byte> local, DmaSpan remote,
                 bool to_remote) {
  TransferGroup group;
  const std::uint64_t page = remote.mapping->page_size;
  for (std::uint64_t done = 0; done < remote.length;) {
    const std::uint64_t at = remote.offset + done;
    const std::uint64_t bytes = std::min(remote.length - done, page - at % page);
    group.start(device, remote.mapping->at(at), local.subspan(done, bytes), to_remote);
    done += bytes;
  }
  TransferGroup& all = group;
  co_await all;
}

}  // namespace peerlane::models
