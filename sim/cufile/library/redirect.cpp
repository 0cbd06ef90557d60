// An LD_AUDIT module. Preloading serves those who ask for libcufile.so.0 by that name; this serves
// those who dlopen another name or a path, as Python packages do.
#include <link.h>

#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
extern "C" {

unsigned la_version(unsigned version) {
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned flag) {
  const char* const slash = std::strrchr(name, '/');
  const char* const file = slash == nullptr ? name : slash + 1;
  // Wheels that bundle the library rename it, as in libcufile-1a2b3c4d.so.1.15.1.
  const bool is_cufile =
      std::strncmp(file, "libcufile.so", 12) == 0 || std::strncmp(file, "libcufile-", 10) == 0;
  char* const ours = std::getenv("PEERLANE_CUFILE_LIBRARY");
  return flag == LA_SER_ORIG && is_cufile && ours != nullptr ? ours : const_cast<char*>(name);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
