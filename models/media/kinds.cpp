#include "models/media/wrappers.hpp"

namespace peerlane::models {

// Declares a kind's factory, which its own file defines, and gives its address.
#define PEERLANE_MEDIA(make)                    \
  [] {                                          \
    extern std::shared_ptr<MediaConfig> make(); \
    return make;                                \
  }()

const std::vector<MediaKind>& media_kinds() {
  static const std::vector<MediaKind> kinds = with_image_setting({
      {"optane", PEERLANE_MEDIA(make_optane_config)},
      {"flash", PEERLANE_MEDIA(make_flash_config)},
  });
  return kinds;
}

}  // namespace peerlane::models
