#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What is known of a machine, from the machine itself or from a topology file. It holds facts only.
namespace peerlane::doctor {

struct Link {
  int generation = 0;  ///< Zero where the link is unknown.
  int lanes = 0;
  bool guessed = false;  ///< Only their product is known.

  [[nodiscard]] bool known() const { return generation > 0 && lanes > 0; }
  /// As in "Gen4 x16".
  [[nodiscard]] std::string text() const;
};

/// From "32.0 GT/s PCIe" and the like, and a number of lanes.
Link link_from_speed(const std::string& speed, int lanes);

enum class Role : std::uint8_t { other, gpu, drive, root_port, switch_up, switch_down };

struct Volume {
  std::string mount_point, type, options;
  std::string device;  ///< As in "259:1".
  std::string layer;   ///< What lies between it and its drives: "", "device-mapper", "raid0", ...
  std::vector<std::string> drives;  ///< PCI addresses.
  bool in_udev = false;
};

struct Device {
  Role role = Role::other;
  std::string address, name, driver;
  std::string host_bridge;
  int parent = -1;  ///< The bridge above, as an index into Survey::devices.
  int socket = 0;
  unsigned pci_class = 0, vendor = 0, id = 0;
  Link link, best_link;
  std::uint64_t bytes = 0;  ///< A drive's capacity, where known.
  std::uint64_t bar1_bytes = 0, bar1_used_bytes = 0;
  std::optional<bool> acs_redirect;  ///< Of a port. Unknown without root.
  std::string iommu;                 ///< The type of its IOMMU domain; empty if it has none.
};

/// What only a running machine can tell.
struct Software {
  std::string kernel;
  std::optional<bool> kernel_p2pdma;
  std::string gpu_driver;  ///< Its version; empty if it is not loaded.
  bool gpu_driver_open = false;
  bool static_bar1 = false;
  std::string cuda;  ///< The version of the toolkit in /usr/local/cuda.
  bool nvidia_fs = false;
  bool nvme_registered = false;
  bool nvme_multipath = false;
  bool udev = false;
  std::vector<Volume> volumes;
  std::string settings_problem;  ///< What is wrong with cufile.json.
  bool allow_compat = true, force_compat = false, use_p2pdma = false;
  std::size_t batch_limit = 0;
};

struct Survey {
  std::string source;
  std::vector<Device> devices;  ///< A bridge comes before all that is below it.
  std::string cpu_vendor, cpu_name;
  int cpu_family = 0, cpu_model = 0;
  int sockets = 1;
  std::optional<Software> software;

  /// Adds a device below `device.parent`, gives it its role, and returns its index. Bridges
  /// alternate as they do in PCIe: a root port, a switch's upstream port, a downstream port.
  int add(Device device);
  /// Indices, in order of address.
  [[nodiscard]] std::vector<int> with_role(Role role) const;
  /// The bridges above a device, nearest first.
  [[nodiscard]] std::vector<int> bridges_above(int device) const;
};

/// Reads /sys, /proc, /run, /boot and /etc below `root`, and changes nothing.
Survey probe(const std::string& root = "/");

/// Reads hwloc's XML, of version 1 to 3, or NCCL's. Throws InputError.
Survey import_topology(const std::string& path);

}  // namespace peerlane::doctor
