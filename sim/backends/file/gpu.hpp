#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace peerlane::sim::file {

/// A shared library that is loaded at run time and stays loaded.
class Library {
 public:
  /// Tries the loader's own search, then the CUDA Toolkit's folder. Throws MissingError, which
  /// says that `what` is missing.
  Library(const std::string& name, const std::string& what);

  /// Throws MissingError when the library lacks the function.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  std::string name_;
  void* handle_;
};

/// A GPU's memory and copy engines, through CUDA's driver API. It runs no kernel, so it needs no
/// toolkit. Failures throw DeviceError.
class Gpu {
 public:
  /// Throws MissingError without a driver or that GPU.
  explicit Gpu(int ordinal);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Every other thread calls this before it uses the GPU.
  void enter() const;

  /// These start on a page, and throw InputError when there is not that much.
  [[nodiscard]] std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  [[nodiscard]] std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) const;

  [[nodiscard]] std::shared_ptr<void> make_stream() const;
  void start_copy(void* to, const void* from, std::size_t bytes, void* stream) const;
  [[nodiscard]] bool finished(void* stream) const;

 private:
  struct Calls;
  void check(int status, const char* doing) const;
  std::shared_ptr<std::byte> own(int status, void* start, std::size_t bytes, const char* memory,
                                 int (*free)(void*)) const;

  std::unique_ptr<const Calls> calls_;
  int device_ = 0;
  void* context_ = nullptr;
  std::string name_;
};

}  // namespace peerlane::sim::file
