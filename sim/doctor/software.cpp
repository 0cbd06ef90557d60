// The findings about drivers, the kernel, file systems and cuFile's settings.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "sim/doctor/diagnosis.hpp"

namespace peerlane::doctor {
namespace {

/// An unknown version is not older than any.
bool is_older(const std::string& version, int major, int minor) {
  std::pair<int, int> parsed;
  return std::sscanf(version.c_str(), "%d.%d", &parsed.first, &parsed.second) == 2 &&
         parsed < std::pair(major, minor);
}

void check_gpu_driver(const Software& software, std::vector<Finding>& findings) {
  if (software.gpu_driver.empty()) {
    findings.push_back({"gpu-driver-missing", "NVIDIA's GPU driver is not loaded.",
                        "Install the open kernel modules (nvidia-open).", kAllRoutes});
    return;
  }
  if (!software.gpu_driver_open) {
    findings.push_back({"gpu-driver-proprietary",
                        "The GPU driver is the proprietary one, which nvidia-fs cannot use.",
                        "Install the open kernel modules (nvidia-open).", kNvidiaFs, kP2pdma});
  }
  if (is_older(software.gpu_driver, 570, 0)) {
    findings.push_back(
        {"cuda-too-old",
         fmt::format("The GPU driver {} is older than CUDA 12.8.", software.gpu_driver),
         "Install driver 570 or later.", kP2pdma});
  } else if (is_older(software.cuda, 12, 8)) {
    findings.push_back({"cuda-too-old",
                        fmt::format("The toolkit in /usr/local/cuda is {}.", software.cuda),
                        "Run programs with the cuFile of CUDA 12.8 or later.", 0, kP2pdma});
  }
  if (!software.static_bar1) {
    findings.push_back({"bar1-not-static", "The GPU driver is not told to map BAR1 statically.",
                        "Load nvidia with NVreg_RegistryDwords=\"RMForceStaticBar1=1\".", kP2pdma});
  }
}

void check_kernel(const Software& software, std::vector<Finding>& findings) {
  if (!software.nvidia_fs) {
    findings.push_back({"nvidia-fs-missing", "The nvidia-fs module is not loaded.",
                        "Install nvidia-fs (the package nvidia-gds) and run `modprobe nvidia_fs`.",
                        kNvidiaFs});
  } else if (!software.nvme_registered) {
    findings.push_back(
        {"nvme-not-registered",
         "The NVMe driver is not registered with nvidia-fs. A stock kernel's never is.",
         "Install the NVMe driver of DOCA or MLNX_OFED, rebuild the initramfs and reboot; or use "
         "p2pdma.",
         kNvidiaFs});
  }
  if (is_older(software.kernel, 6, 2)) {
    findings.push_back({"kernel-too-old",
                        fmt::format("Linux {} is older than 6.2.", software.kernel),
                        "Boot Linux 6.2 or later.", kP2pdma});
  }
  if (!software.kernel_p2pdma) {
    findings.push_back({"kernel-config-unknown", "The kernel's configuration cannot be read.",
                        "Look for CONFIG_PCI_P2PDMA=y in the host's /boot/config-*.", 0, kP2pdma});
  } else if (!*software.kernel_p2pdma) {
    findings.push_back({"kernel-without-p2pdma", "The kernel was built without CONFIG_PCI_P2PDMA.",
                        "Boot a kernel with CONFIG_PCI_P2PDMA=y. Debian's kernels leave it off.",
                        kP2pdma});
  }
  if (software.nvme_multipath) {
    findings.push_back(
        {"nvme-multipath", "NVMe multipath is on.", "Boot with nvme_core.multipath=N.", kP2pdma});
  }
}

void check_settings(const Software& software, std::size_t batch, std::vector<Finding>& findings) {
  if (!software.settings_problem.empty()) {
    findings.push_back({"settings-invalid", software.settings_problem + ".", "Correct the setting.",
                        0, kCufileRoutes});
  }
  if (software.force_compat) {
    findings.push_back({"compatibility-forced", "cuFile's settings force compatibility mode.",
                        "Unset CUFILE_FORCE_COMPAT_MODE, and force_compat_mode in cufile.json.",
                        kCufileDirect});
  } else if (!software.allow_compat) {
    findings.push_back(
        {"compatibility-forbidden",
         "cuFile's settings forbid compatibility mode, so I/O with no direct route fails.",
         "Set allow_compat_mode to true in cufile.json, unless you want the error.",
         kCufileRoutes & ~kCufileDirect});
  }
  if (!software.use_p2pdma) {
    findings.push_back({"p2pdma-not-enabled",
                        "cuFile's settings do not ask for the kernel's P2PDMA.",
                        "Set use_pci_p2pdma to true in cufile.json.", kP2pdma});
  }
  if (batch > software.batch_limit) {
    findings.push_back({"batch-over-limit",
                        fmt::format("A batch of {} is over the limit of {}, and fails with 5022.",
                                    batch, software.batch_limit),
                        batch <= 256
                            ? "Raise io_batchsize in cufile.json."
                            : "Split it: io_batchsize in cufile.json goes no higher than 256."});
  }
}

/// What keeps cuFile from using a volume directly, if anything does.
std::optional<Finding> check_volume(const Software& software, const Volume& volume) {
  const char* const move =
      "Keep the data on ext4 or XFS, directly on an NVMe drive or a RAID 0 of them. In a "
      "container, mount such a volume.";
  const std::string& place = volume.mount_point;
  for (const char* remote : {"nfs", "lustre", "beegfs", "wekafs", "gpfs"}) {
    if (!volume.type.starts_with(remote)) continue;
    return Finding{"file-system-remote",
                   fmt::format("{} is {}, which is direct only over RDMA.", place, volume.type),
                   "Check its client with NVIDIA's `gdscheck -p`.", 0, kCufileDirect};
  }
  if (volume.type != "ext4" && volume.type != "xfs") {
    return Finding{"file-system-unsupported",
                   fmt::format("{} is {}, which has no direct path.", place, volume.type), move,
                   kCufileDirect};
  }
  if (software.udev && !volume.in_udev) {
    return Finding{
        "udev-entry-missing",
        fmt::format("udev has no entry for {}, so cuFile refuses its files with 5027.", place),
        fmt::format("Run `udevadm trigger`, or provide /run/udev/data/b{}.", volume.device),
        kCufileRoutes};
  }
  if (!volume.layer.empty() && volume.layer != "raid0") {
    return Finding{"volume-layered",
                   fmt::format("{} is on {}, which has no direct path.", place, volume.layer), move,
                   kCufileDirect};
  }
  if (volume.drives.empty()) {
    return Finding{"volume-not-nvme", fmt::format("{} is not on a local NVMe drive.", place), move,
                   kP2pdma, kNvidiaFs};
  }
  if (volume.type == "ext4" && volume.options.find("data=ordered") == std::string::npos) {
    return Finding{
        "ext4-not-ordered",
        fmt::format("{} is not mounted with data=ordered, which cuFile looks for.", place),
        "Mount it with -o data=ordered.", 0, kCufileDirect};
  }
  return std::nullopt;
}

void check_drive(const Software& software, const Device& drive, std::vector<Finding>& findings) {
  const auto add = [&](Finding finding) {
    finding.subjects = {drive.address};
    add_finding(findings, std::move(finding));
  };
  if (drive.driver != "nvme") {
    return add(
        {"drive-unbound", "The kernel's NVMe driver does not hold the drive, so it has no files.",
         "For cuFile, bind it to nvme. GPU-initiated I/O wants it as it is.", kCufileRoutes});
  }
  add({"drive-bound", "The kernel's NVMe driver holds the drive.",
       "For GPU-initiated I/O, unmount it and bind it to vfio-pci. cuFile wants it as it is.",
       kGpuInitiated});
  std::vector<Finding> problems;
  bool has_usable_volume = false;
  for (const Volume& volume : software.volumes) {
    if (std::ranges::find(volume.drives, drive.address) == volume.drives.end()) continue;
    const std::optional<Finding> problem = check_volume(software, volume);
    has_usable_volume = has_usable_volume || !problem || problem->blocks == 0;
    if (problem) problems.push_back(*problem);
  }
  // A boot partition does not spoil the data partition beside it.
  for (const Finding& problem : problems) {
    if (!has_usable_volume || problem.blocks == 0) add(problem);
  }
}

void check_folder(const Software& software, const std::string& folder,
                  std::vector<Finding>& findings) {
  const Volume* holder = nullptr;
  for (const Volume& volume : software.volumes) {
    const bool holds_it =
        volume.mount_point == "/" || (folder + "/").starts_with(volume.mount_point + "/");
    // A later mount covers an earlier one.
    if (holds_it && (holder == nullptr || volume.mount_point.size() >= holder->mount_point.size()))
      holder = &volume;
  }
  if (holder == nullptr) {
    findings.push_back({"volume-unknown",
                        fmt::format("No mount that can be seen holds {}.", folder), "Mount /proc.",
                        0, kCufileDirect});
  } else if (std::optional<Finding> problem = check_volume(software, *holder)) {
    problem->message = fmt::format("For {}: {}", folder, problem->message);
    add_finding(findings, *problem);
  }
}

}  // namespace

void check_software(const Survey& survey, const Questions& questions,
                    std::vector<Finding>& findings) {
  const Software& software = *survey.software;
  check_gpu_driver(software, findings);
  check_kernel(software, findings);
  check_settings(software, questions.batch, findings);
  if (!software.udev) {
    findings.push_back(
        {"udev-missing",
         "There is no udev database, so cuFile refuses every file with 5027, in compatibility mode "
         "too.",
         "In a container, mount the host's /run/udev. Or write /run/udev/data/bMAJOR:MINOR for the "
         "volume, with the lines E:ID_FS_USAGE=filesystem, E:ID_FS_TYPE=ext4, E:ID_FS_UUID=0 and "
         "E:ID_FS_UUID_ENC=0.",
         kCufileRoutes});
  }
  for (const int drive : survey.with_role(Role::drive))
    check_drive(software, survey.devices[drive], findings);
  for (const std::string& folder : questions.folders) check_folder(software, folder, findings);
}

}  // namespace peerlane::doctor
