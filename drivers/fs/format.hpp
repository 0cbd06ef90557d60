#pragma once

// What a volume holds, in format 1. All numbers are little-endian.
//
//   block 0, 3   the superblock and its copy, which never change
//   block 1, 2   the marks of the last transaction that was committed, and that was retired
//   journal      room for every block of the table, so that no transaction can overflow it
//   table        records: inodes, directory entries, extents and the indices over them
//   data         in groups of 32 blocks; group g lies on member g % members
//
// What the root does not reach is free, so no map of free space is stored.

#include <array>
#include <cstddef>
#include <cstdint>

#include "drivers/gpu/arithmetic.hpp"

namespace peerlane::fs {

inline constexpr std::uint64_t kMagic = 0x53466e6c72656550;  // "PeerlnFS"
inline constexpr std::uint32_t kFormat = 1;

inline constexpr std::uint32_t kBlock = 4096;
/// Files are cut into chunks, and the volume into groups, of this many blocks.
inline constexpr std::uint32_t kChunkBlocks = 32;
inline constexpr std::uint32_t kChunk = kChunkBlocks * kBlock;
inline constexpr std::uint64_t kLargestFile = std::uint64_t{kChunk} << 32;
inline constexpr std::uint32_t kLongestName = 255;
inline constexpr std::uint32_t kMostMembers = 64;

inline constexpr std::uint32_t kSuperblockAt = 0;
inline constexpr std::uint32_t kCommittedAt = 1;
inline constexpr std::uint32_t kRetiredAt = 2;
inline constexpr std::uint32_t kSuperblockCopyAt = 3;
inline constexpr std::uint32_t kJournalAt = 4;

struct Superblock {
  [[nodiscard]] PEERLANE_ANYWHERE std::uint32_t table_at() const {
    return kJournalAt + table_blocks;
  }
  [[nodiscard]] PEERLANE_ANYWHERE std::uint32_t first_data_group() const {
    return divide_up(kJournalAt + std::uint64_t{2} * table_blocks, kChunkBlocks);
  }
  [[nodiscard]] PEERLANE_ANYWHERE std::uint64_t bytes() const {
    return std::uint64_t{groups} * kChunk;
  }

  std::uint64_t magic;
  std::uint32_t format;  ///< Every format keeps the magic and this in their places.
  std::uint32_t members;
  std::uint64_t id;  ///< Seeds the seals and the hash of names.
  std::uint32_t groups;
  std::uint32_t table_blocks;
};

/// Says that a transaction is whole in the journal (committed), or whole in the table (retired).
struct Mark {
  std::uint64_t sequence;
  std::uint64_t digest;  ///< The sum of the checksums of the table's blocks: finds a lost write.
  std::uint32_t used_blocks;  ///< Of the table. The rest has never been written.
  std::uint32_t journal_blocks;
};

enum class Kind : std::uint8_t { none, file, directory, index, entry, extent };
enum class Layout : std::uint8_t { striped, mirrored };

/// The number of a record.
using Link = std::uint32_t;
inline constexpr Link kNoLink = 0;
inline constexpr Link kRoot = 1;

/// An inode's entries or extents are the leaves of a trie over 32-bit keys, six bits to a level.
/// A leaf stands as high as it can, and leaves of one key form a chain.
inline constexpr std::uint32_t kFanOut = 64;
inline constexpr std::uint32_t kLevels = 6;

struct Inode {
  std::uint64_t size;  ///< Bytes of a file, or entries of a directory.
  Link root;
};

/// Blocks of one chunk that are neighbours on the volume. Data is never overwritten in place.
struct Extent {
  std::uint32_t first;                 ///< The block within the chunk.
  std::uint32_t bytes;                 ///< What the last block holds beyond this counts as zeros.
  std::array<std::uint32_t, 2> start;  ///< Of each copy. Zero for none.
  std::array<std::uint32_t, kChunkBlocks> checksums;
};

struct Record {
  Kind kind;
  Layout layout;             ///< Of a file.
  std::uint16_t name_bytes;  ///< Of an entry, as is `target`.
  Link target;
  std::uint32_t key;  ///< Of a leaf, as is `next`.
  Link next;
  union {
    std::array<char, kLongestName + 1> name;
    std::array<Link, kFanOut> children;
    Inode inode;
    Extent extent;
  };
};
inline constexpr std::uint32_t kRecordsPerBlock = 15;

/// Ends every block that is not data.
struct Seal {
  std::uint32_t home;      ///< The block's own number, also in the journal.
  std::uint32_t sequence;  ///< Of the transaction that wrote it.
  std::uint64_t checksum;  ///< Of the block with a zero here.
};

struct alignas(16) Block {
  union {
    std::array<Record, kRecordsPerBlock> records;
    Superblock superblock;
    Mark mark;
  };
  Seal seal;
};
static_assert(sizeof(Superblock) == 32 && sizeof(Mark) == 24 && sizeof(Record) == 272);
static_assert(sizeof(Block) == kBlock && offsetof(Block, seal) == kBlock - 16);

/// What one instruction of a GPU loads.
struct alignas(16) WordPair {
  std::uint64_t low, high;
};

/// Of one block, on a boundary of 16. Every step is a bijection, so one changed word changes it.
PEERLANE_ANYWHERE inline std::uint64_t checksum(const void* block, std::uint64_t seed) {
  // A thread of a GPU waits once for the loads of a whole batch.
  constexpr std::uint32_t kBatch = 8;
  const auto* pairs = static_cast<const WordPair*>(block);
  const auto step = [](std::uint64_t lane, std::uint64_t word) {
    lane = (lane ^ word) * kGolden;
    return lane << 32 | lane >> 32;
  };
  std::array<std::uint64_t, 4> lanes{seed, 1, 2, 3};
  for (std::uint32_t at = 0; at < kBlock / sizeof(WordPair); at += kBatch) {
    for (std::uint32_t i = 0; i < kBatch; i += 2) {
      const WordPair even = pairs[at + i];
      const WordPair odd = pairs[at + i + 1];
      lanes = {step(lanes[0], even.low), step(lanes[1], even.high), step(lanes[2], odd.low),
               step(lanes[3], odd.high)};
    }
  }
  return mix(mix(mix(mix(lanes[0]) + lanes[1]) + lanes[2]) + lanes[3]);
}

PEERLANE_ANYWHERE inline std::uint32_t data_checksum(const void* block) {
  return static_cast<std::uint32_t>(checksum(block, 0));
}

PEERLANE_ANYWHERE inline void seal(Block& block, std::uint32_t home, std::uint64_t sequence,
                                   std::uint64_t id) {
  block.seal = {home, static_cast<std::uint32_t>(sequence), 0};
  block.seal.checksum = checksum(&block, id);
}

PEERLANE_ANYWHERE inline std::uint32_t name_key(const char* name, std::uint32_t bytes,
                                                std::uint64_t id) {
  for (std::uint32_t i = 0; i < bytes; ++i) id = mix(id + static_cast<unsigned char>(name[i]));
  return static_cast<std::uint32_t>(id >> 32);
}

/// Reverses the bits, so that the trie of a dense file is shallow. It is its own inverse.
PEERLANE_ANYWHERE constexpr std::uint32_t chunk_key(std::uint32_t x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
  x = (x & 0x00ff00ff) << 8 | (x >> 8 & 0x00ff00ff);
  return x << 16 | x >> 16;
}

/// The child that an index of that level has for the key.
PEERLANE_ANYWHERE constexpr std::uint32_t digit(std::uint32_t key, std::uint32_t level) {
  return key << 6 * level >> 26;
}

/// The bits of `count` blocks, from `first` on, in their group's word of a bitmap.
PEERLANE_ANYWHERE constexpr std::uint32_t run_bits(std::uint32_t first, std::uint32_t count) {
  return static_cast<std::uint32_t>(((std::uint64_t{1} << count) - 1) << first % kChunkBlocks);
}

}  // namespace peerlane::fs
