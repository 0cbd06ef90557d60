// The findings about hardware, and each pair's verdict.
#include "sim/doctor/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace peerlane::doctor {
namespace {

template <typename Range, typename Value>
bool holds(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != std::ranges::end(range);
}

bool is_before_ampere(const Device& gpu) {
  // Turing's last ids lie between those of the first Ampere chip and the rest.
  return gpu.id != 0 && (gpu.id < 0x2080 || gpu.id >> 8 == 0x21);
}

void check_gpu(const Device& gpu, std::vector<Finding>& findings) {
  const auto add = [&](Finding finding) {
    finding.subjects = {gpu.address};
    add_finding(findings, std::move(finding));
  };
  const auto named = [&](const char* word) { return gpu.name.find(word) != std::string::npos; };
  if (gpu.vendor != 0 && gpu.vendor != 0x10de) {
    return add({"gpu-not-nvidia", "The GPU is not NVIDIA's.", "cuFile and CUDA need an NVIDIA GPU.",
                kAllRoutes});
  }
  if (named("GeForce") || named("TITAN")) {
    add({"gpu-geforce", "The driver of a GeForce card lets no other device reach its memory.",
         "Use a data-centre or workstation GPU.", kPeerRoutes});
  } else if (gpu.pci_class != 0x0302) {
    add({"gpu-not-data-centre", "The GPU has display outputs, so it may not be a data-centre part.",
         "GPU-initiated I/O is known to work on data-centre GPUs only.", 0, kGpuInitiated});
  }
  if (is_before_ampere(gpu)) {
    add({"gpu-before-ampere", "The GPU is older than Ampere.", "Use nvidia-fs with this GPU.",
         kP2pdma});
  }
  constexpr std::uint64_t kPool = std::uint64_t{128} << 20;
  if (gpu.bar1_bytes == 0) return;
  if (gpu.bar1_used_bytes + kPool > gpu.bar1_bytes) {
    add({"bar1-exhausted",
         fmt::format("{} of the {} MiB of BAR1 are in use, which leaves no room for cuFile's pool "
                     "of 128 MiB.",
                     gpu.bar1_used_bytes >> 20, gpu.bar1_bytes >> 20),
         "Register fewer or smaller buffers, end the processes that hold them, or enable Resizable "
         "BAR in the firmware.",
         kNvidiaFs | kGpuInitiated});
  }
  if (gpu.bar1_bytes <= 2 * kPool) {
    add({"bar1-small",
         fmt::format("BAR1 is {} MiB, which is all the GPU memory that a drive can reach at once.",
                     gpu.bar1_bytes >> 20),
         "Enable Resizable BAR and Above 4G Decoding in the firmware.", kP2pdma, kGpuInitiated});
  }
}

void check_link(const Device& device, std::vector<Finding>& findings) {
  if (!device.link.known() || !device.best_link.known()) return;
  const bool narrow = device.link.lanes < device.best_link.lanes;
  if (!narrow && device.link.generation >= device.best_link.generation) return;
  add_finding(
      findings,
      {.id = narrow ? "link-narrow" : "link-slow",
       .message = fmt::format("The link runs at {}, and the device is capable of {}.",
                              device.link.text(), device.best_link.text()),
       .fix = !narrow && device.role == Role::gpu
                  ? "An idle GPU slows its link: check again under load."
                  : "Check the slot, the riser and the firmware's bifurcation and speed settings.",
       .subjects = {device.address}});
}

void check_iommu(const Device& device, std::vector<Finding>& findings) {
  if (!device.iommu.starts_with("DMA")) return;
  // The kernel's P2PDMA maps through the IOMMU itself; the other two hand out physical addresses.
  add_finding(
      findings,
      {"iommu-translating",
       "An IOMMU translates the device's addresses, so peer DMA faults or detours through it.",
       "Boot with iommu=pt, or with intel_iommu=off or amd_iommu=off.",
       kNvidiaFs | kGpuInitiated,
       kP2pdma,
       {device.address}});
}

/// Whether Linux lets P2PDMA cross the host bridge: on AMD Zen, and on the Intel servers it lists.
std::optional<bool> host_bridge_is_listed(const Survey& survey, bool same_bridge) {
  if (survey.cpu_vendor == "AuthenticAMD") return survey.cpu_family >= 0x17;
  bool saw_intel_bridge = false;
  for (const Device& device : survey.devices) {
    if (device.parent >= 0 || device.vendor != 0x8086) continue;
    saw_intel_bridge = saw_intel_bridge || device.pci_class == 0x0600;
    if (holds(std::array{0x2020U, 0x2030U, 0x2031U, 0x2032U, 0x2033U, 0x09a2U}, device.id))
      return true;
    if (holds(std::array{0x3c00U, 0x3c01U, 0x2f00U, 0x2f01U}, device.id)) return same_bridge;
  }
  if (saw_intel_bridge) return false;
  return std::nullopt;
}

class PairCheck {
 public:
  PairCheck(const Survey& survey, std::vector<Finding>& findings, Pair& pair)
      : survey_(survey), findings_(findings), pair_(pair) {}

  void run() {
    const Device& gpu = survey_.devices[pair_.gpu];
    const Device& drive = survey_.devices[pair_.drive];
    const std::vector<int> above_gpu = survey_.bridges_above(pair_.gpu);
    const std::vector<int> above_drive = survey_.bridges_above(pair_.drive);
    const bool same_bridge = gpu.host_bridge == drive.host_bridge;
    const bool switched = !above_gpu.empty() && holds(above_drive, above_gpu.back());
    pair_.distance = switched                     ? Distance::pcie_switch
                     : gpu.socket != drive.socket ? Distance::machine
                     : same_bridge                ? Distance::host_bridge
                                                  : Distance::socket;
    bool redirected = false;
    if (switched) {
      redirected = check_ports(above_gpu, above_drive);
      redirected = check_ports(above_drive, above_gpu) || redirected;
    }
    if (!switched || redirected) check_host_bridge(same_bridge);
    if (pair_.distance == Distance::machine) {
      add({"across-sockets",
           "Some GPUs and drives are on different sockets. cuFile stages their traffic through a "
           "nearer GPU, or crosses the sockets' link.",
           "Give each GPU files on the drives of its own socket."});
    }
  }

 private:
  void add(Finding finding) {
    const std::size_t index = add_finding(findings_, std::move(finding));
    if (!holds(pair_.findings, index)) pair_.findings.push_back(index);
  }

  /// Checks the ports in `mine` that lie below the common switch. Returns whether one redirects.
  bool check_ports(const std::vector<int>& mine, const std::vector<int>& theirs) {
    bool redirected = false;
    for (const int index : mine) {
      const Device& port = survey_.devices[index];
      if (holds(theirs, index) || port.role != Role::switch_down || !survey_.software) continue;
      if (!port.acs_redirect) {
        add({"acs-unknown",
             "Only root can read whether ACS redirects peer traffic.",
             "Run the doctor as root.",
             0,
             kP2pdma,
             {port.address}});
      } else if (*port.acs_redirect) {
        redirected = true;
        add({.id = "acs-redirect",
             .message = "ACS sends peer traffic up to the root complex and back, which can halve "
                        "its rate.",
             .fix = "Turn ACS off in the firmware, or boot with pci=disable_acs_redir=ADDRESS for "
                    "each port. The devices are then no longer isolated from each other.",
             .subjects = {port.address}});
      }
    }
    return redirected;
  }

  void check_host_bridge(bool same_bridge) {
    const std::optional<bool> listed = host_bridge_is_listed(survey_, same_bridge);
    const char* const fix =
        "Use a GPU and a drive under one switch with no ACS redirect, or use nvidia-fs, which the "
        "list does not bind.";
    if (!listed) {
      add({"host-bridge-unknown",
           "Some traffic crosses a host bridge that may not be on Linux's list for P2PDMA.", fix, 0,
           kP2pdma});
    } else if (!*listed) {
      add({"host-bridge-unlisted",
           "Some traffic crosses a host bridge that is not on Linux's list for P2PDMA.", fix,
           kP2pdma});
    }
  }

  const Survey& survey_;
  std::vector<Finding>& findings_;
  Pair& pair_;
};

void check_devices(const Survey& survey, std::vector<Finding>& findings) {
  const std::vector<int> gpus = survey.with_role(Role::gpu);
  if (gpus.empty())
    add_finding(findings, {"no-gpu", "No GPU is on the PCI bus.", "Peerlane simulates without one.",
                           kAllRoutes});
  if (survey.with_role(Role::drive).empty()) {
    add_finding(
        findings,
        {"no-drive", "No NVMe drive is on the PCI bus.",
         survey.software
             ? "Direct I/O needs a local NVMe drive, or remote storage behind an RDMA NIC."
             : "NCCL's files leave drives out: describe the machine with `lstopo FILE.xml`.",
         kPeerRoutes});
  }
  for (const Device& device : survey.devices) {
    if (device.role == Role::gpu) check_gpu(device, findings);
    if (device.role == Role::gpu || device.role == Role::drive) check_iommu(device, findings);
    if (device.role == Role::gpu || device.role == Role::drive || device.role == Role::switch_up)
      check_link(device, findings);
    if (device.role == Role::gpu && device.parent < 0) {
      add_finding(
          findings,
          {.id = "switches-hidden",
           .message = "The GPU sits directly on a root bus, as in a virtual machine that hides its "
                      "switches.",
           .fix = "Ask the provider for the real topology: the distances here may be wrong.",
           .subjects = {device.address}});
    }
  }
}

}  // namespace

std::size_t add_finding(std::vector<Finding>& findings, Finding finding) {
  const auto same = std::ranges::find_if(findings, [&](const Finding& other) {
    return other.id == finding.id && other.message == finding.message && other.fix == finding.fix &&
           other.blocks == finding.blocks;
  });
  if (same == findings.end()) {
    findings.push_back(std::move(finding));
    return findings.size() - 1;
  }
  for (std::string& subject : finding.subjects) {
    if (!holds(same->subjects, subject)) same->subjects.push_back(std::move(subject));
  }
  return same - findings.begin();
}

std::string_view Pair::verdict(Route route) const {
  return (blocked >> route & 1) != 0 ? "no" : (doubted >> route & 1) != 0 ? "maybe" : "yes";
}

std::string_view Pair::cufile_route() const {
  if ((~blocked & kCufileDirect) == 0)
    return verdict(compatibility) == "no" ? "fails" : "compatibility";
  if ((~(blocked | doubted) & kCufileDirect) == 0) return "unknown";
  return distance == Distance::machine ? "staged" : "direct";
}

bool Diagnosis::has_peer_route() const {
  return std::ranges::any_of(pairs,
                             [](const Pair& pair) { return (~pair.blocked & kPeerRoutes) != 0; });
}

Diagnosis diagnose(const Survey& survey, const Questions& questions) {
  Diagnosis diagnosis;
  std::vector<Finding>& findings = diagnosis.findings;
  check_devices(survey, findings);
  if (survey.software) {
    check_software(survey, questions, findings);
  } else {
    add_finding(findings,
                {"software-unknown",
                 "A topology file records no drivers, kernel, file systems, ACS or IOMMU.",
                 "Run `peerlane doctor` on the machine itself.", 0, kAllRoutes});
  }
  const std::size_t general = findings.size();
  for (const int gpu : survey.with_role(Role::gpu)) {
    for (const int drive : survey.with_role(Role::drive)) {
      Pair pair{gpu, drive};
      for (std::size_t i = 0; i < general; ++i) {
        const std::vector<std::string>& subjects = findings[i].subjects;
        if (subjects.empty() || holds(subjects, survey.devices[gpu].address) ||
            holds(subjects, survey.devices[drive].address)) {
          pair.findings.push_back(i);
        }
      }
      PairCheck(survey, findings, pair).run();
      for (const std::size_t i : pair.findings) {
        pair.blocked |= findings[i].blocks;
        pair.doubted |= findings[i].doubts;
      }
      if (pair.cufile_route() == "compatibility") {
        pair.findings.push_back(add_finding(
            findings, {.id = "silent-fallback",
                       .message = "cuFile will copy through host memory, and raise no error.",
                       .fix = "Mend what blocks nvidia-fs or p2pdma. To get an error instead, set "
                              "allow_compat_mode to false in cufile.json.",
                       .subjects = {survey.devices[drive].address}}));
      }
      diagnosis.pairs.push_back(std::move(pair));
    }
  }
  return diagnosis;
}

}  // namespace peerlane::doctor
