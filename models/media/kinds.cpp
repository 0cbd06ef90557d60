#include "models/media/wrappers.hpp"

namespace peerlane::models {

std::shared_ptr<MediaConfig> make_flash_config();
std::shared_ptr<MediaConfig> make_optane_config();

const std::vector<MediaKind>& media_kinds() {
  static const std::vector<MediaKind> kinds = with_image_setting({
      {"optane", make_optane_config},
      {"flash", make_flash_config},
  });
  return kinds;
}

}  // namespace peerlane::models
