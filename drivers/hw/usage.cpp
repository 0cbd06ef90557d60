#include "drivers/hw/usage.hpp"

#include <blkid/blkid.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>

namespace peerlane::hw {
namespace {

std::vector<std::string> split_at(const std::string& text, std::string_view separators) {
  std::vector<std::string> parts;
  for (std::size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos;)
    at += parts.emplace_back(text.substr(at, text.find_first_of(separators, at) - at)).size();
  return parts;
}

/// What blkid finds on a block device.
struct Signature {
  std::string type;
  bool member_of_set = false;
  bool unclear = false;
};

Signature signature_of(const Descriptor& device) {
  const std::unique_ptr<blkid_struct_probe, void (*)(blkid_probe)> probe(blkid_new_probe(),
                                                                         blkid_free_probe);
  if (!probe || blkid_probe_set_device(probe.get(), device.number(), 0, 0) != 0)
    return {.unclear = true};
  blkid_probe_set_superblocks_flags(probe.get(), BLKID_SUBLKS_TYPE | BLKID_SUBLKS_USAGE);
  if (blkid_do_safeprobe(probe.get()) < 0) return {.unclear = true};
  const char* type = "";
  const char* use = "";
  blkid_probe_lookup_value(probe.get(), "TYPE", &type, nullptr);
  blkid_probe_lookup_value(probe.get(), "USAGE", &use, nullptr);
  // blkid counts LVM's physical volumes as "raid" too.
  return {type, std::string_view(use) == "raid" || std::string_view(type) == "zfs_member"};
}

class Examiner {
 public:
  explicit Examiner(const Inventory& inventory) : inventory_(inventory) {
    for (const std::string& process : inventory.entries("/proc")) {
      if (std::atoi(process.c_str()) <= 0 || std::atoi(process.c_str()) == getpid()) continue;
      const std::string folder = "/proc/" + process;
      for (const std::string& number : inventory.entries(folder + "/fd")) {
        const std::string file = inventory.link(fmt::format("{}/fd/{}", folder, number));
        if (!file.starts_with("/dev/")) continue;
        users_[file] = fmt::format("process {} ({})", process, inventory.text(folder + "/comm"));
      }
    }
    for (const std::string& device : inventory.entries("/sys/class/block")) {
      if (device.starts_with("loop"))
        users_[inventory.text("/sys/class/block/" + device + "/loop/backing_file")] = device;
    }
  }

  void check_open(const std::string& name, const std::string& file) {
    const auto user = users_.find(file);
    if (user != users_.end()) object(name, "is open in " + user->second);
  }

  void check_namespace(const std::string& name) {
    const std::size_t before = usage_.obstacles.size();
    std::vector<std::string> devices{name};
    for (const std::string& entry : inventory_.entries("/sys/class/block/" + name)) {
      if (entry.starts_with(name + "p")) devices.push_back(entry);
    }
    for (const std::string& device : devices) {
      const std::size_t known = usage_.obstacles.size();
      check_active(device);
      if (usage_.obstacles.size() == known) check_contents(device);
    }
    if (usage_.obstacles.size() != before) return;
    // The kernel refuses this while anything claims the device or a partition, which covers mounts
    // in other containers and file systems of several devices.
    Descriptor claim(inventory_.path("/dev/" + name), O_RDONLY | O_EXCL);
    if (claim) {
      usage_.claims.push_back(std::move(claim));
    } else {
      object(name, fmt::format("is in use: {}", std::strerror(errno)));
    }
  }

  void object(const std::string& name, const std::string& reason) {
    usage_.obstacles.push_back(name + " " + reason);
  }

  Usage finish() { return std::move(usage_); }

 private:
  void check_active(const std::string& name) {
    const std::string folder = "/sys/class/block/" + name;
    const std::string number = inventory_.text(folder + "/dev");
    const std::string file = "/dev/" + name;
    for (const std::string& line : split_at(inventory_.text("/proc/self/mountinfo"), "\n")) {
      const std::vector<std::string> fields = split_at(line, " ");
      // btrfs gives a device number of its own, so the source counts too.
      if (fields.size() > 5 && (fields[2] == number || fields[fields.size() - 2] == file)) {
        object(name, "is mounted at " + fields[4]);
        break;
      }
    }
    for (const std::string& field : split_at(inventory_.text("/proc/swaps"), " \t\n")) {
      if (field == file) object(name, "is swap");
    }
    for (const std::string& holder : inventory_.entries(folder + "/holders")) {
      const std::string volume = inventory_.text("/sys/class/block/" + holder + "/dm/name");
      object(name, holder.starts_with("md") ? "is part of the RAID set " + holder
                   : volume.empty()         ? "is part of " + holder
                                    : "is part of the LVM or device-mapper volume " + volume);
    }
    check_open(name, file);
  }

  void check_contents(const std::string& name) {
    const Descriptor device(inventory_.path("/dev/" + name), O_RDONLY);
    if (!device) return object(name, fmt::format("cannot be examined: {}", std::strerror(errno)));
    const Signature signature = signature_of(device);
    if (signature.unclear) {
      object(name, "cannot be examined: it is unreadable, or holds conflicting signatures");
    } else if (signature.member_of_set) {
      object(name, "is part of a RAID or LVM set that is not running (" + signature.type + ")");
    } else if (signature.type == "swap" || signature.type == "swsuspend") {
      object(name, "is swap that is not switched on");
    } else if (!signature.type.empty()) {
      usage_.contents.push_back(name + " holds " + signature.type);
    }
  }

  const Inventory& inventory_;
  std::map<std::string, std::string> users_;  ///< By device file.
  Usage usage_;
};

}  // namespace

Usage examine(const Inventory& inventory, const Drive& drive) {
  Examiner examiner(inventory);
  if (drive.driver == kModuleDriver) {
    examiner.check_open("it", "/dev/peerlane-" + drive.address);
  } else if (drive.driver == kVfioDriver) {
    examiner.check_open("its IOMMU group", "/dev/vfio/" + drive.iommu_group);
    for (const std::string& node : inventory.entries(sysfs_folder(drive.address) + "/vfio-dev"))
      examiner.check_open("it", "/dev/vfio/devices/" + node);
  } else if (drive.driver != kKernelDriver) {
    examiner.object("it", drive.driver.empty() ? "has no driver, so its contents cannot be examined"
                                               : "belongs to the driver " + drive.driver);
  } else if (drive.namespaces.empty()) {
    examiner.object("it", "shows no namespace, so its contents cannot be examined");
  }
  for (const std::string& name : drive.namespaces) examiner.check_namespace(name);
  return examiner.finish();
}

}  // namespace peerlane::hw
