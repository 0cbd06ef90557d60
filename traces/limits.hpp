#pragma once

#include <cstddef>
#include <cstdint>

namespace peerlane::traces {

// A reader refuses input beyond these limits as soon as it meets it.
inline constexpr std::size_t kLongestLine = std::size_t{1} << 20;
inline constexpr std::uint64_t kLongestTransfer = std::uint64_t{4} << 30;  ///< A read or a write.
inline constexpr std::uint64_t kLargestVolume = std::uint64_t{1} << 60;
inline constexpr std::size_t kMostVolumes = 1'000'000;
inline constexpr std::size_t kLongestVolumeName = 4096;
inline constexpr std::size_t kMostTitles = 50;  ///< Lines of text above the first request.
inline constexpr std::uint64_t kHighestThread = 0xffff'ffff;
inline constexpr std::uint64_t kMostJobRequests = 100'000'000;  ///< Of a fio job file.
inline constexpr std::uint64_t kMostJobs = 65'536;
/// How far a request may lie from the first one in the input, in nanoseconds: 100 years.
inline constexpr std::int64_t kLongestTime = std::int64_t{3'155'760'000} * 1'000'000'000;

}  // namespace peerlane::traces
