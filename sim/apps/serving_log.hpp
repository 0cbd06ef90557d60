#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace peerlane::apps {

/// The requests that reached a language model. Equal ids stand for equal prefixes, whose KV block
/// need be computed only once.
struct ServingLog {
  struct Prompt {
    std::chrono::nanoseconds arrival;  ///< Since the earliest.
    std::vector<std::uint64_t> blocks;
  };

  std::string name;
  std::vector<Prompt> prompts;  ///< In order of arrival.
};

/// Reads Mooncake's JSON lines, which may be compressed. Throws traces::TraceError with the line
/// and the cause.
ServingLog read_serving_log(const std::string& path);

}  // namespace peerlane::apps
