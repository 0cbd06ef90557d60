#pragma once

// What any kind of media can be given.

#include "models/media/media.hpp"

namespace peerlane::models {

class DurabilityLog;

/// Adds the setting `image` to each kind.
std::vector<MediaKind> with_image_setting(std::vector<MediaKind> kinds);

/// The same media, starting with the source's bytes. That outranks `image`.
std::shared_ptr<MediaConfig> starting_with(std::shared_ptr<MediaConfig> media, ByteSource source);

/// The same media, which reports its writes to the log. Its timing does not change.
std::shared_ptr<MediaConfig> logging_to(std::shared_ptr<MediaConfig> media,
                                        std::shared_ptr<DurabilityLog> log, std::uint32_t device,
                                        std::uint64_t block_size);

}  // namespace peerlane::models
