#include "sim/doctor/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace peerlane::doctor {

std::string Link::text() const {
  return known() ? fmt::format("Gen{} x{}{}", generation, lanes, guessed ? "?" : "") : "unknown";
}

Link link_from_speed(const std::string& speed, int lanes) {
  constexpr std::array kTransfers = {2L, 5L, 8L, 16L, 32L, 64L};
  const auto* const found = std::ranges::find(kTransfers, std::strtol(speed.c_str(), nullptr, 10));
  // A virtual function reports 0 or 63 lanes.
  if (found == kTransfers.end() || lanes < 1 || lanes > 32) return {};
  return {static_cast<int>(found - kTransfers.begin()) + 1, lanes};
}

int Survey::add(Device device) {
  constexpr unsigned kNvidia = 0x10de, kAmd = 0x1002;
  // A server's management controller is a display device too.
  const bool gpu_maker = device.vendor == kNvidia || device.vendor == kAmd || device.vendor == 0;
  if (device.pci_class == 0x0108) {
    device.role = Role::drive;
  } else if (device.pci_class >> 8 == 0x03 && gpu_maker) {
    device.role = Role::gpu;
  } else if (device.pci_class == 0x0604 && device.role == Role::other) {
    const Role above = device.parent < 0 ? Role::other : devices[device.parent].role;
    device.role = above == Role::other       ? Role::root_port
                  : above == Role::switch_up ? Role::switch_down
                                             : Role::switch_up;
  }
  sockets = std::max(sockets, device.socket + 1);
  devices.push_back(std::move(device));
  return static_cast<int>(devices.size()) - 1;
}

std::vector<int> Survey::with_role(Role role) const {
  std::vector<int> found;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (devices[i].role == role) found.push_back(static_cast<int>(i));
  }
  std::ranges::stable_sort(found, {}, [&](int i) { return devices[i].address; });
  return found;
}

std::vector<int> Survey::bridges_above(int device) const {
  std::vector<int> bridges;
  for (int i = devices[device].parent; i >= 0; i = devices[i].parent) bridges.push_back(i);
  return bridges;
}

}  // namespace peerlane::doctor
