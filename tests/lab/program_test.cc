// clogfs-lab as its users run it. The crash tests here are the campaign's short form.

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

rig::Launch Lab(std::vector<std::string> arguments, const Path& scratch) {
  arguments.insert(arguments.begin(), rig::ClogfsBinary().replace_filename("clogfs-lab"));
  return {arguments, std::nullopt, {"TMPDIR=" + scratch.native()}, scratch};
}

class LabOnEachVersion : public VersionFixture {
 protected:
  bool NeedsServer() const override { return false; }

  Outcome Crash(const std::vector<std::string>& options) {
    std::vector<std::string> arguments = {"crash", "--bindir", cluster().postgres().bindir};
    arguments.insert(arguments.end(), options.begin(), options.end());
    return rig::Run(Lab(arguments, scratch_.path()));
  }
};

TEST_P(LabOnEachVersion, PowerCutsLoseNothing) {
  // Each version starts from another seed, so together they cover more kinds of set-up.
  const std::string seed = std::to_string(version().number / 100);
  const Outcome outcome = Crash({"--cuts", "17", "--seed", seed});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(Mentions(outcome.out, "17 power cuts, nothing lost"));
  EXPECT_TRUE(Mentions(outcome.out, "cuts inside a barrier"));
  EXPECT_TRUE(Mentions(outcome.out, "killed and replaced under load"));
  EXPECT_TRUE(Mentions(outcome.out, "cuts after dead mounts were cleared"));
  EXPECT_TRUE(Mentions(outcome.out, "recoveries that replayed the intent log"));
}

TEST_P(LabOnEachVersion, TheUnsafeControlFindsALossWithinThreeCutsAndKeepsItsEvidence) {
  const Outcome outcome = Crash({"--cuts", "3", "--seed", "1", "--unsafe-control"});
  EXPECT_EQ(outcome.exit_code, 1) << outcome.out;
  EXPECT_TRUE(Mentions(outcome.err, "with seed 1: recovering"));
  int ledgers = 0;
  for (const auto& entry : std::filesystem::directory_iterator(scratch_.path())) {
    ledgers += exists(entry.path() / "ledger.tsv") && exists(entry.path() / "data-at-cut.img");
  }
  EXPECT_EQ(ledgers, 1);
}

CLOGFS_ON_EACH_VERSION(LabOnEachVersion);

class LabProgram : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  rig::Launch With(std::vector<std::string> arguments) {
    arguments.insert(arguments.end(), {"--bindir", cluster().postgres().bindir});
    create_directory(Temporary());
    return Lab(arguments, Temporary());
  }

  Path Temporary() const { return scratch_.path() / "temporary"; }
};

TEST_F(LabProgram, TheDemoEndsWithEveryRowAndLeavesNothingBehind) {
  const Outcome outcome = rig::Run(With({"demo", "--seconds", "1"}));
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_TRUE(Mentions(outcome.out, "The native files hold every row."));
  EXPECT_TRUE(
      Mentions(outcome.out, "clogfs restored " + SlruPath(Slru::kXact, version()) + "/0000"));
  EXPECT_TRUE(Mentions(outcome.out, "Every row survived."));
  EXPECT_TRUE(Mentions(outcome.out, "acknowledged commits are there"));
  EXPECT_EQ(bool{Mentions(outcome.out, "no longer has the eviction stall")},
            version() >= kPostgres14);
  EXPECT_TRUE(
      Mentions(outcome.out, version() >= kPostgres14 ? "An eviction takes" : "times as many"));
  EXPECT_TRUE(is_empty(Temporary()));
}

TEST_F(LabProgram, TheBenchmarkMeasuresEveryContender) {
  const Path json = scratch_.path() / "results.json";
  const Outcome outcome =
      rig::Run(With({"bench", "--only", "evict", "--rounds", "1", "--json", json}));
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const auto medians =
      nlohmann::json::parse(ReadFile(json))["workloads"][0]["metrics"]["median, us"];
  for (const char* contender : {"native", "clogfs", "fsync=off", "bindfs", "bare FUSE"}) {
    EXPECT_GT(medians.at(contender).at("median").get<double>(), 0) << contender;
  }
}

TEST_F(LabProgram, TheScaleBenchmarkMeasuresBothSizes) {
  const Path json = scratch_.path() / "results.json";
  const Outcome outcome = rig::Run(
      With({"bench", "--only", "scale", "--xact-mib", "5", "--rounds", "1", "--json", json}));
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const auto state = nlohmann::json::parse(ReadFile(json))["workloads"][0]["metrics"]["state, MiB"];
  EXPECT_GT(state.at("full").at("median"), state.at("a tenth").at("median"));
}

TEST_F(LabProgram, AShortSoakTruncatesAndWrapsRoundUnharmed) {
  const Outcome outcome = rig::Run(With({"soak", "--seconds", "12", "--rate", "20000"}));
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(Mentions(outcome.out, " 1  XID wraparounds"));
  EXPECT_TRUE(Mentions(outcome.out, "segments truncated from pg_commit_ts"));
  EXPECT_TRUE(Mentions(outcome.out, "The soak passed."));
}

// The loop devices whose file is this lab's disk. Others may be in use on the machine.
std::set<Path> LoopDevicesOf(const std::vector<pid_t>& processes) {
  std::set<Path> devices;
  for (const pid_t process : processes) {
    std::error_code gone;
    for (const auto& fd :
         std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/fd", gone)) {
      const Path file = read_symlink(fd.path(), gone);
      if (file.native().starts_with("/dev/loop")) devices.insert(file.filename());
    }
  }
  return devices;
}

std::vector<pid_t> DescendantsOf(pid_t process) {
  std::vector<pid_t> all = rig::ChildrenOf(process);
  for (size_t i = 0; i < all.size(); ++i) {
    for (const pid_t child : rig::ChildrenOf(all[i])) all.push_back(child);
  }
  return all;
}

TEST_F(LabProgram, CtrlCLeavesNoProcessLoopDeviceOrFileBehind) {
  const Path log = scratch_.path() / "lab.log";
  rig::Process campaign(With({"crash", "--cuts", "1000", "--seed", "1"}), log);
  std::vector<pid_t> processes;
  std::set<Path> devices;
  ASSERT_TRUE(Eventually([&] {
    processes = DescendantsOf(campaign.pid());
    devices = LoopDevicesOf(processes);
    return Mentions(ReadFile(log), "cut 1 of") && devices.size() >= 2 && processes.size() > 10;
  })) << ReadFile(log);

  campaign.Signal(SIGINT);
  EXPECT_EQ(campaign.Wait(), 128 + SIGINT);
  EXPECT_TRUE(is_empty(Temporary()));
  for (const pid_t process : processes) EXPECT_NE(kill(process, 0), 0) << process;
  for (const Path& device : devices) {
    EXPECT_TRUE(Eventually([&] { return !exists("/sys/block" / device / "loop"); })) << device;
  }
}

TEST_F(LabProgram, SaysWhetherItLacksRootFuseOrLoopDevices) {
  // The build folder may be closed to other users, so the program is reached through a copy.
  rig::Launch as_user = With({"crash"});
  copy_file(as_user.command[0], scratch_.path() / "clogfs-lab");
  as_user.command[0] = scratch_.path() / "clogfs-lab";
  as_user.user = rig::ClusterUser();
  EXPECT_TRUE(Mentions(rig::Run(as_user).err, "the lab needs root"));

  for (const auto& [setup, message] :
       {std::pair("true", "needs FUSE"), {"mknod /dev/fuse c 10 229", "needs loop devices"}}) {
    rig::Launch launch = With({"crash"});
    const std::string script =
        std::string("mount -t tmpfs none /dev && ") + setup + " && exec \"$@\"";
    launch.command.insert(launch.command.begin(), {"unshare", "-m", "sh", "-c", script, "sh"});
    const Outcome outcome = rig::Run(launch);
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_TRUE(Mentions(outcome.err, message));
  }
}

TEST(Rescues, GiveTheLostFilesBack) {
  const ScratchFolder scratch(SandboxFolder());
  const Outcome outcome = rig::Run(Lab({"rescues", "--bindir", TestBindirs().back(), "--seed",
                                        "211", "--clusters", "1", "--rounds", "8", "--drills", "8"},
                                       scratch.path()));
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(Mentions(outcome.out, "No proven entry was wrong"));
  EXPECT_TRUE(Mentions(outcome.out, "no row went unseen"));
}

}  // namespace
}  // namespace clogfs::test
