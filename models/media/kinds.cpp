#include "models/media/media.hpp"

namespace peerlane::models {

std::shared_ptr<MediaConfig> make_optane_config();

const std::vector<MediaKind>& media_kinds() {
  static const std::vector<MediaKind> kinds{
      {"optane", make_optane_config},
  };
  return kinds;
}

}  // namespace peerlane::models
