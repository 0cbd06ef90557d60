#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "sim/doctor/survey.hpp"

namespace peerlane::doctor {

/// The ways in which data can get from a drive to a GPU. Each is a bit in a RouteSet.
enum Route : std::uint8_t { nvidia_fs, p2pdma, gpu_initiated, compatibility };
inline constexpr std::array<std::string_view, 4> kRouteNames = {"nvidia-fs", "p2pdma",
                                                                "gpu-initiated", "compatibility"};

using RouteSet = unsigned;
inline constexpr RouteSet kNvidiaFs = 1U << nvidia_fs;
inline constexpr RouteSet kP2pdma = 1U << p2pdma;
inline constexpr RouteSet kGpuInitiated = 1U << gpu_initiated;
inline constexpr RouteSet kCufileDirect = kNvidiaFs | kP2pdma;
inline constexpr RouteSet kPeerRoutes = kCufileDirect | kGpuInitiated;
inline constexpr RouteSet kCufileRoutes = kCufileDirect | 1U << compatibility;
inline constexpr RouteSet kAllRoutes = kPeerRoutes | kCufileRoutes;

struct Finding {
  std::string id;  ///< A stable name.
  std::string message, fix;
  RouteSet blocks = 0;
  RouteSet doubts = 0;  ///< Routes that it may block, for all that can be seen.
  /// The devices concerned. With none, it concerns the whole machine.
  std::vector<std::string> subjects;

  [[nodiscard]] std::string_view severity() const {
    return blocks != 0 ? "blocker" : doubts != 0 ? "doubt" : "advice";
  }
};

/// The nearest thing that a GPU and a drive share.
enum class Distance : std::uint8_t { pcie_switch, host_bridge, socket, machine };
inline constexpr std::array<std::string_view, 4> kDistanceNames = {"switch", "host bridge",
                                                                   "socket", "nothing"};

struct Pair {
  int gpu = 0, drive = 0;  ///< Indices into Survey::devices.
  Distance distance = Distance::machine;
  std::vector<std::size_t> findings;  ///< Indices into Diagnosis::findings.
  RouteSet blocked = 0, doubted = 0;

  /// "yes", "no" or "maybe".
  [[nodiscard]] std::string_view verdict(Route route) const;
  /// What an aligned cuFile request into a registered buffer would do.
  [[nodiscard]] std::string_view cufile_route() const;
};

struct Diagnosis {
  std::vector<Finding> findings;
  std::vector<Pair> pairs;

  /// Whether some pair may have a route that avoids host memory.
  [[nodiscard]] bool has_peer_route() const;
};

struct Questions {
  std::vector<std::string> folders;  ///< Absolute paths that the data will be read from.
  std::size_t batch = 0;             ///< The largest batch that the program submits.
};

Diagnosis diagnose(const Survey& survey, const Questions& questions = {});

/// The findings about software, which only a running machine has.
void check_software(const Survey& survey, const Questions& questions,
                    std::vector<Finding>& findings);

/// Adds a finding. One that differs from an earlier one in its subjects alone is merged into it.
std::size_t add_finding(std::vector<Finding>& findings, Finding finding);

}  // namespace peerlane::doctor
