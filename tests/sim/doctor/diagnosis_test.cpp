#include <gmock/gmock.h>

#include "tests/sim/doctor/fake_machine.hpp"

namespace peerlane::doctor {
namespace {

using testing::Contains;
using testing::ElementsAre;

class Doctor : public testing::Test {
 protected:
  /// The verdicts on nvidia-fs, P2PDMA and GPU-initiated I/O, and cuFile's route, for one pair.
  std::string routes(std::size_t index = 0) {
    const Diagnosis diagnosis = diagnose(probe(machine.root()), questions);
    const Pair& pair = diagnosis.pairs.at(index);
    found.clear();
    for (const std::size_t finding : pair.findings) {
      found.push_back(diagnosis.findings[finding].id);
      EXPECT_FALSE(diagnosis.findings[finding].fix.empty());
    }
    std::string text;
    for (const Route route : {nvidia_fs, p2pdma, gpu_initiated})
      text.append(pair.verdict(route)) += ' ';
    return text.append(pair.cufile_route());
  }

  void expect(const char* finding, const char* verdicts, std::size_t index = 0) {
    EXPECT_EQ(routes(index), verdicts) << finding;
    EXPECT_THAT(found, Contains(finding));
  }

  test::FakeMachine machine;
  Questions questions;
  std::vector<std::string> found;
};

TEST_F(Doctor, AHealthyMachineHasBothDirectRoutes) {
  questions = {.folders = {"/my data/shards"}, .batch = 128};
  EXPECT_EQ(routes(), "yes yes no direct");
  EXPECT_THAT(found, ElementsAre("drive-bound"));
  const Survey survey = probe(machine.root());
  const Device& gpu = survey.devices[survey.with_role(Role::gpu).at(0)];
  EXPECT_EQ(gpu.name, "NVIDIA A100-PCIE-40GB");
  EXPECT_EQ(gpu.bar1_bytes, std::uint64_t{64} << 30);
  EXPECT_EQ(survey.devices[survey.with_role(Role::drive).at(0)].link.text(), "Gen4 x4");
}

TEST_F(Doctor, AnUnregisteredNvmeDriverFallsBackInSilenceWithoutP2pdma) {
  machine.write("proc/driver/nvidia-fs/modules", "nvme_rdma: 1\n");
  expect("nvme-not-registered", "no yes no direct");
  machine.remove("etc/cufile.json");
  expect("silent-fallback", "no no no compatibility");
  machine.write("etc/cufile.json", R"({"properties": {"allow_compat_mode": false}})");
  expect("compatibility-forbidden", "no no no fails");
  machine.remove("proc/driver/nvidia-fs");
  expect("nvidia-fs-missing", "no no no fails");
}

TEST_F(Doctor, GpuDrivers) {
  machine.write("proc/driver/nvidia/version",
                "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun\n");
  expect("gpu-driver-proprietary", "no maybe no unknown");
  machine.write("proc/driver/nvidia/version",
                "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.54.15\n");
  expect("cuda-too-old", "yes no no direct");
  machine.remove("proc/driver/nvidia");
  expect("gpu-driver-missing", "no no no fails");
}

TEST_F(Doctor, Gpus) {
  machine.set(machine.gpu, "device", "0x1db8");
  expect("gpu-before-ampere", "yes no no direct");
  machine.write("proc/driver/nvidia/gpus/0000:03:00.0/information",
                "Model: NVIDIA GeForce RTX 4090\n");
  expect("gpu-geforce", "no no no compatibility");
}

TEST_F(Doctor, OverlayAndTmpfs) {
  for (const char* folder : {"/home/me", "/dev/shm", "/my database"}) {
    questions.folders = {folder};
    expect("file-system-unsupported", "no no no compatibility");
  }
}

TEST_F(Doctor, DeviceMapperIsNotDirectAndRaid0Is) {
  const std::string disk = "sys/devices/" + machine.drive + "/nvme/nvme0/nvme0n1";
  machine.link("sys/dev/block/253:0", "sys/devices/virtual/block/dm-0");
  machine.write("sys/devices/virtual/block/dm-0/dm/name", "vg-data\n");
  machine.link("sys/devices/virtual/block/dm-0/slaves/nvme0n1", disk);
  machine.mount_data("253:0", "xfs");
  expect("volume-layered", "no no no compatibility");

  machine.link("sys/dev/block/9:0", "sys/devices/virtual/block/md0");
  machine.write("sys/devices/virtual/block/md0/md/level", "raid0\n");
  machine.link("sys/devices/virtual/block/md0/slaves/nvme0n1", disk);
  machine.mount_data("9:0", "xfs");
  questions.folders = {"/my data"};
  EXPECT_EQ(routes(), "yes yes no direct");
}

TEST_F(Doctor, NoUdevInAContainer) {
  machine.remove("run/udev/data/b259:1");
  expect("udev-missing", "no no no fails");
  machine.write("run/udev/data/b8:0", "");
  expect("udev-entry-missing", "no no no fails");
}

TEST_F(Doctor, Bar1) {
  machine.write("proc/driver/nvidia-fs/stats",
                "GPU 0000:03:00.0 uuid:x : Registered_MiB=65400 Cache_MiB=100\n");
  expect("bar1-exhausted", "no yes no direct");
  machine.remove("proc/driver/nvidia-fs/stats");
  machine.set(machine.gpu, "resource",
              "0xf0000000 0xf0ffffff 0x40200\n0xe0000000 0xefffffff 0x14220c\n");
  expect("bar1-small", "yes no no direct");
}

TEST_F(Doctor, OnlyATranslatingIommuIsInTheWay) {
  machine.link("sys/devices/" + machine.drive + "/iommu_group", "sys/kernel/iommu_groups/7");
  machine.write("sys/kernel/iommu_groups/7/type", "identity\n");
  EXPECT_EQ(routes(), "yes yes no direct");
  machine.write("sys/kernel/iommu_groups/7/type", "DMA-FQ\n");
  expect("iommu-translating", "no maybe no unknown");
}

TEST_F(Doctor, Settings) {
  questions.batch = 129;
  expect("batch-over-limit", "yes yes no direct");
  machine.write("etc/cufile.json", R"({"properties": {"io_batchsize": 512}})");
  expect("settings-invalid", "maybe no no unknown");
  machine.write("etc/cufile.json", R"({"properties": {"force_compat_mode": true}})");
  expect("compatibility-forced", "no no no compatibility");
}

TEST_F(Doctor, Kernels) {
  machine.remove("boot");
  expect("kernel-config-unknown", "yes maybe no direct");
  machine.write("boot/config-6.8.0-nvidia", "# CONFIG_PCI_P2PDMA is not set\n");
  expect("kernel-without-p2pdma", "yes no no direct");
  machine.write("proc/sys/kernel/osrelease", "5.15.0-91-generic\n");
  machine.write("sys/module/nvme_core/parameters/multipath", "Y\n");
  expect("kernel-too-old", "yes no no direct");
  EXPECT_THAT(found, Contains("nvme-multipath"));
}

TEST_F(Doctor, AcsBlocksP2pdmaOnlyBehindAnUnlistedHostBridge) {
  machine.set(machine.drive_port, "config", std::string(64, '\0'));
  expect("acs-unknown", "yes maybe no direct");
  machine.set_acs(machine.drive_port, 0x1d);
  expect("acs-redirect", "yes yes no direct");
  machine.set("pci0000:00/0000:00:00.0", "device", "0x6f00");
  expect("host-bridge-unlisted", "yes no no direct");
  machine.write("proc/cpuinfo", "vendor_id\t: AuthenticAMD\ncpu family\t: 25\n");
  EXPECT_EQ(routes(), "yes yes no direct");
}

TEST_F(Doctor, ADriveOnTheOtherSocketIsStaged) {
  const std::string port = "pci0000:80/0000:80:01.0", drive = port + "/0000:81:00.0";
  machine.add_function(port, "0x060400", "0x8086", "0x347a", 4);
  machine.add_drive(drive);
  machine.set(drive, "numa_node", "1\n");
  machine.set(drive, "current_link_width", "2\n");
  expect("across-sockets", "yes yes no staged", 1);
  EXPECT_THAT(found, Contains("link-narrow"));
  // The same node, as the second half of the first socket.
  machine.write("sys/devices/system/node/node1/cpulist", "16-31\n");
  machine.write("sys/devices/system/cpu/cpu16/topology/physical_package_id", "0\n");
  EXPECT_EQ(routes(1), "yes yes no direct");
}

TEST_F(Doctor, AnUnboundDriveServesTheGpuAlone) {
  machine.remove("sys/devices/" + machine.drive + "/driver");
  expect("drive-unbound", "no no yes fails");
}

}  // namespace
}  // namespace peerlane::doctor
