#include <gmock/gmock.h>

#include "sim/config/machine_config.hpp"
#include "tests/sim/doctor/fake_machine.hpp"
#include "tests/sim/gds/commands.hpp"

namespace peerlane {
namespace {

TEST(DoctorCommand, WritesAMachineThatFallsBackAsTheRealOneWould) {
  const test::FakeMachine machine;
  const std::string file = machine.root() / "machine.toml";
  const std::vector<std::string> doctor = {"doctor --root", machine.root(), "--machine-file", file};
  const std::vector<std::string> bench = {"bench --path gds --ios 10 --system", file};
  EXPECT_EQ(test::result_of(doctor).text("pairs.0.cufile"), "direct");
  EXPECT_EQ(test::result_of(bench).count("routes.direct.bytes"), 40960);

  machine.remove("proc/driver/nvidia-fs");
  machine.remove("boot");
  machine.write("sys/module/nvme_core/parameters/multipath", "Y\n");
  EXPECT_EQ(test::result_of(doctor, 3).text("pairs.0.routes.nvidia-fs"), "no");
  EXPECT_EQ(test::result_of(bench).count("routes.compatibility.unsupported"), 40960);
  EXPECT_THAT(test::peerlane({"doctor", "--root", machine.root()}).out,
              testing::HasSubstr("modprobe nvidia_fs"));
}

TEST(DoctorCommand, EachSharedTopologyBecomesAMachineThatRuns) {
  PEERLANE_NEEDS_SHARED_FILES();
  const test::ScratchDir scratch;
  const std::string file = scratch.path() / "machine.toml";
  for (const auto& entry : std::filesystem::directory_iterator(test::shared_dir() / "topologies")) {
    if (entry.path().extension() != ".xml") continue;
    SCOPED_TRACE(entry.path());
    const test::Document report =
        test::result_of({"doctor --topology", entry.path(), "--machine-file", file});
    const sim::MachineConfig machine = sim::load_machine({.system = file});
    EXPECT_TRUE(report.has("gpus." + std::to_string(machine.gpus.size() - 1) + ".address"));
    EXPECT_FALSE(report.has("gpus." + std::to_string(machine.gpus.size()) + ".address"));
    EXPECT_THAT(sim::machine_file_text(machine), testing::HasSubstr("sockets = 2"));
    const test::Document job =
        test::result_of({"app checkpoint --restore --size 1M --count 1 --system", file});
    EXPECT_EQ(job.count("routes.direct.bytes"), machine.gpus.size() << 20);
  }
}

TEST(DoctorCommand, JudgesThisMachine) {
  const test::Ending ending = test::run_words({"doctor --dir ."});
  EXPECT_THAT(ending.code, testing::AnyOf(0, 3));
  EXPECT_EQ(test::Document(ending.out).text("source"), "this machine");
  EXPECT_THAT(test::refusal({"doctor --dir /no/such/folder"}), testing::HasSubstr("No such file"));
}

}  // namespace
}  // namespace peerlane
