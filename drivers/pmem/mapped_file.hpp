#pragma once

#include <string>

#include "drivers/pmem/region.hpp"

namespace peerlane::pmem {

/// A DAX device or an existing file, or a part of one. Nothing outside that part is mapped.
class MappedFile : public Mapping {
 public:
  /// With `for_gpu`, the region is for CUDA kernels, and else for CPU threads. Throws InputError
  /// when the file will not do, and MissingError when the GPU cannot map it. The part is whole
  /// pages, and a `length` of zero reaches to the end.
  MappedFile(const std::string& path, bool for_gpu, std::uint64_t offset = 0,
             std::uint64_t length = 0);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override;

  /// Whether stores go straight to persistent memory. Otherwise `persist` reaches only the page
  /// cache, which is written back when this is destroyed.
  [[nodiscard]] bool direct() const { return direct_; }

  [[nodiscard]] Region region() override { return {for_kernels_, size_}; }
  void read(std::uint64_t offset, std::span<std::byte> data) override;
  void write(std::uint64_t offset, std::span<const std::byte> data) override;

 private:
  void give_to_gpu(const std::string& path);

  std::byte* bytes_ = nullptr;
  void* for_kernels_ = nullptr;
  std::uint64_t size_ = 0;
  bool direct_ = false;
  bool registered_ = false;
};

/// Throws InputError unless the region holds the range.
void require_within(const Region& region, std::uint64_t offset, std::uint64_t bytes);

}  // namespace peerlane::pmem
