#pragma once

// The Identify data structures. Fields that Peerlane does not use are padding here.

#include <array>
#include <cstddef>
#include <cstdint>

namespace peerlane::nvme {

struct IdentifyController {
  static constexpr std::uint16_t kDatasetManagement = 1U << 2;  ///< In ONCS.

  std::uint16_t vid;
  std::uint16_t ssvid;
  std::array<char, 20> sn;
  std::array<char, 40> mn;
  std::array<char, 8> fr;
  std::array<std::uint8_t, 5> bytes_72;
  std::uint8_t mdts;  ///< A power of two, in units of the least page size. Zero sets no limit.
  std::uint16_t cntlid;
  std::uint32_t ver;
  std::array<std::uint8_t, 428> bytes_84;
  std::uint8_t sqes;
  std::uint8_t cqes;
  std::uint16_t maxcmd;
  std::uint32_t nn;
  std::uint16_t oncs;
  std::uint16_t fuses;
  std::uint8_t fna;
  std::uint8_t vwc;
  std::array<std::uint8_t, 10> bytes_526;
  std::uint32_t sgls;  ///< 1 when SGLs are supported at any alignment.
  std::array<std::uint8_t, 3556> bytes_540;
};
static_assert(sizeof(IdentifyController) == 4096 && offsetof(IdentifyController, mdts) == 77 &&
              offsetof(IdentifyController, sqes) == 512 &&
              offsetof(IdentifyController, vwc) == 525);

struct LbaFormat {
  std::uint16_t ms;    ///< Bytes of metadata in each block.
  std::uint8_t lbads;  ///< The block size, as a power of two.
  std::uint8_t rp;
};

struct IdentifyNamespace {
  static constexpr std::uint8_t kDeallocatedReads = 0x7;  ///< In DLFEAT.
  static constexpr std::uint8_t kReadsZeros = 0x1;

  std::uint64_t nsze;
  std::uint64_t ncap;
  std::uint64_t nuse;
  std::uint8_t nsfeat;
  std::uint8_t nlbaf;
  std::uint8_t flbas;
  std::array<std::uint8_t, 6> bytes_27;
  std::uint8_t dlfeat;
  std::array<std::uint8_t, 94> bytes_34;
  std::array<LbaFormat, 64> lbaf;
  std::array<std::uint8_t, 3712> bytes_384;

  /// FLBAS holds the format's index in bits 3:0 and 6:5.
  [[nodiscard]] const LbaFormat& format() const {
    return lbaf[(flbas & 0xf) | (flbas >> 1 & 0x30)];
  }
};
static_assert(sizeof(IdentifyNamespace) == 4096 && offsetof(IdentifyNamespace, dlfeat) == 33 &&
              offsetof(IdentifyNamespace, lbaf) == 128);

}  // namespace peerlane::nvme
