// The modelled NVMe controller behind the part of QEMU's qtest protocol that script.py uses, so
// that one client drives both: model_qtest CAPACITY MAX_TRANSFER.

#include <fmt/core.h>

#include <cstring>
#include <deque>
#include <iostream>

#include "models/nvme/controller.hpp"

namespace peerlane::models {
namespace {

/// Flat memory, which answers each access a little later.
class FlatMemory : public DmaPort {
 public:
  explicit FlatMemory(Context& context) : context_(context) {}

  std::span<std::byte> at(std::uint64_t address, std::uint64_t bytes) {
    if (address > bytes_.size() || bytes > bytes_.size() - address)
      throw std::out_of_range(fmt::format("there is no memory at {:#x}", address));
    return {bytes_.data() + address, bytes};
  }

  void read(const Dma& dma) override {
    pending_.push_back(dma);
    context_.events.at<&FlatMemory::finish>(context_.now() + 500ns, *this);
  }
  std::span<std::byte> prepare_write(const Dma& dma) override {
    read(dma);
    return at(raw(dma.address), dma.bytes);
  }
  void send() override {}

 private:
  void finish() {
    const Dma dma = pending_.front();
    pending_.pop_front();
    dma.listener->dma_done(dma.tag, at(raw(dma.address), dma.bytes), true);
  }

  Context& context_;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(8 * kMiB);
  std::deque<Dma> pending_;
};

std::string next_word() {
  std::string word;
  std::cin >> word;
  return word;
}

std::uint64_t next_number() {
  return std::stoull(next_word(), nullptr, 0);
}

void serve(const DriveConfig& config) {
  Context context(1);
  FlatMemory memory(context);
  SparseStore contents;
  NvmeController controller(context, "ssd0", config, memory, contents);
  for (std::string verb; std::cin >> verb;) {
    const std::uint64_t address = next_number();
    const std::uint64_t offset = address % (16 * kMiB);  // The client aligns BAR 0 to more.
    std::string answer = "OK 0x";
    if (verb == "readl") {
      answer += fmt::format("{:x}", controller.read_register(offset));
    } else if (verb == "writel") {
      controller.write_register(offset, next_number());
    } else if (verb == "read") {
      for (const std::byte byte : memory.at(address, next_number()))
        answer += fmt::format("{:02x}", static_cast<unsigned>(byte));
    } else if (verb == "write") {
      const std::span<std::byte> data = memory.at(address, next_number());
      const std::string digits = next_word();
      for (std::size_t i = 0; i < data.size(); ++i)
        data[i] = static_cast<std::byte>(std::stoul(digits.substr(2 + 2 * i, 2), nullptr, 16));
    } else {
      answer = "FAIL";
    }
    context.events.run(kNever);
    std::cout << answer << std::endl;
  }
}

}  // namespace
}  // namespace peerlane::models

int main(int count, char** arguments) try {
  using namespace peerlane::models;
  if (count != 3) return 2;
  DriveConfig config{.media = media_kinds().front().make_config()};
  config.controller.capacity = std::stoull(arguments[1]);
  config.controller.max_transfer = std::stoull(arguments[2]);
  std::ios::sync_with_stdio(false);
  serve(config);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
