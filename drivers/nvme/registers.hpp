#pragma once

// The controller's registers, as the NVMe base specification and its PCIe transport lay them out.

#include <cstdint>

#include "drivers/nvme/wire.hpp"

namespace peerlane::nvme {

/// A run of bits in a register.
struct Field {
  unsigned shift;
  unsigned width;

  [[nodiscard]] constexpr std::uint32_t of(std::uint64_t value) const {
    return static_cast<std::uint32_t>(value >> shift & ((std::uint64_t{1} << width) - 1));
  }
  [[nodiscard]] constexpr std::uint64_t operator()(std::uint64_t value) const {
    return value << shift;
  }
};

namespace reg {
inline constexpr std::uint32_t kCap = 0x00;
inline constexpr std::uint32_t kVs = 0x08;
inline constexpr std::uint32_t kIntms = 0x0c;
inline constexpr std::uint32_t kIntmc = 0x10;
inline constexpr std::uint32_t kCc = 0x14;
inline constexpr std::uint32_t kCsts = 0x1c;
inline constexpr std::uint32_t kAqa = 0x24;
inline constexpr std::uint32_t kAsq = 0x28;
inline constexpr std::uint32_t kAcq = 0x30;
inline constexpr std::uint32_t kDoorbells = 0x1000;

constexpr std::uint32_t sq_doorbell(QueueId queue, unsigned dstrd) {
  return kDoorbells + 2 * static_cast<std::uint32_t>(queue) * (4U << dstrd);
}
constexpr std::uint32_t cq_doorbell(QueueId queue, unsigned dstrd) {
  return sq_doorbell(queue, dstrd) + (4U << dstrd);
}
}  // namespace reg

namespace cap {
inline constexpr Field kMqes{0, 16};  ///< The most entries in an I/O queue, less one.
inline constexpr Field kCqr{16, 1};
inline constexpr Field kTo{24, 8};  ///< In units of 500 ms.
inline constexpr Field kDstrd{32, 4};
inline constexpr Field kNvmCommandSet{37, 1};
inline constexpr Field kMpsmin{48, 4};
inline constexpr Field kMpsmax{52, 4};
}  // namespace cap

namespace cc {
inline constexpr Field kEn{0, 1};
inline constexpr Field kCss{4, 3};
inline constexpr Field kMps{7, 4};
inline constexpr Field kAms{11, 3};
inline constexpr Field kShn{14, 2};
inline constexpr Field kIosqes{16, 4};
inline constexpr Field kIocqes{20, 4};
}  // namespace cc

namespace csts {
inline constexpr Field kRdy{0, 1};
inline constexpr Field kCfs{1, 1};
inline constexpr Field kShst{2, 2};
inline constexpr std::uint32_t kShutdownComplete = 2;
}  // namespace csts

namespace aqa {
inline constexpr Field kAsqs{0, 12};
inline constexpr Field kAcqs{16, 12};
}  // namespace aqa

/// The entry sizes as CC and Identify give them: powers of two.
inline constexpr unsigned kCommandShift = 6;
inline constexpr unsigned kCompletionShift = 4;

}  // namespace peerlane::nvme
