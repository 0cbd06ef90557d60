#include "drivers/hw/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "drivers/errors.hpp"

namespace peerlane::hw {

void fail_to(const std::string& what, const std::string& advice) {
  const int error = errno;
  std::string text = "cannot " + what + ": " + std::strerror(error);
  if (!advice.empty()) {
    text += "; " + advice;
  } else if ((error == EACCES || error == EPERM) && geteuid() != 0) {
    text += "; this needs root";
  }
  throw MissingError(text);
}

Descriptor::Descriptor(const std::string& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

Descriptor::~Descriptor() {
  const int error = errno;
  if (number_ >= 0) close(number_);
  errno = error;
}

std::shared_ptr<std::byte> Descriptor::map(std::uint64_t offset, std::size_t bytes) const {
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, number_, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [bytes](std::byte* own) { munmap(own, bytes); }};
}

}  // namespace peerlane::hw
