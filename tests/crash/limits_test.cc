// Wrong usage, commands that misbehave, and leaving nothing behind.

#include <sys/mount.h>
#include <sys/sysmacros.h>

#include <csignal>

#include "rig/overlay.h"
#include "tests/crash/crash_fixture.h"

namespace clogfs::test {
namespace {

class CrashLimits : public CrashFixture {
 protected:
  void TearDown() override {
    CrashFixture::TearDown();
    for (const pid_t process : rig::AllProcesses()) EXPECT_NE(rig::NameOfProcess(process), "sleep");
  }

  static Words With(const std::string& workload, const std::string& check) {
    return {"run", "--timeout", "1", "--max-mib", "20", "--workload", workload, "--check", check};
  }
};

TEST_F(CrashLimits, WrongUsageIsNamed) {
  const Words pg = {"run", "--pg", TestBindirs().front(), "--workload", ":"};
  ExpectRefusal({"run"}, "--workload or --sql");
  ExpectRefusal({"run", "--workload", ":"}, "nothing to check");
  ExpectRefusal({"run", "--sql", Script("broad.sql")}, "--pg");
  ExpectRefusal({"run", "--pg", "/nowhere", "--workload", ":"}, "holds no PostgreSQL");
  ExpectRefusal({"run", "--pg", TestBindirs().front(), "--sql", "none.sql"}, "none.sql");
  ExpectRefusal(pg + Words{"--set", "Data_Directory=/"}, "cannot change data_directory");
  ExpectRefusal(pg + Words{"--set", "fsync"}, "NAME=VALUE");
  ExpectRefusal(pg + Words{"--set", "no_such=1"}, "no_such");
  ExpectRefusal(pg + Words{"--keep", "scripts"}, "is not empty");
  EXPECT_TRUE(exists(Path(Script("broad.sql"))));
}

TEST_F(CrashLimits, AFailureWithNoCrashIsNoFault) {
  ExpectRefusal(With("echo why; exit 5", ":"), "the workload exited with 5, with no crash");
  ExpectRefusal(With(":", "echo why; false"), "why");
  ExpectRefusal(With("./missing", ":"), "full paths");
  ExpectRefusal(With(":", ":") + Words{"--setup", "false", "--keep", "trace"},
                "the setup exited with 1");
  EXPECT_FALSE(exists(scratch_ / "trace"));
}

TEST_F(CrashLimits, AHangIsEnded) {
  ExpectRefusal(With("sleep 100", ":"), "the workload was stopped after 1 s without a write");
  ExpectRefusal(With(":", "yes"), "the check did not end within 1 s");
  const Outcome outcome = Tester(With("touch a", "test -e a || sleep 100"));
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.out, "It did not end within 1 s."));
}

TEST_F(CrashLimits, AFloodIsEnded) {
  for (const char* flood : {"yes >a", "cat /dev/zero >a", R"(yes >"$TMPDIR/a")"}) {
    ExpectRefusal(With(flood, ":"), "the workload was stopped after writing 20 MiB");
    ExpectRefusal(With(":", flood), "the check was stopped after writing 20 MiB");
  }
}

TEST_F(CrashLimits, WhatOthersWriteToTheSameDiskIsNoFlood) {
  const std::string neighbour =
      "head -c 70M /dev/zero >$(mktemp -p " + scratch_.path().native() + ")";
  const Outcome outcome = Tester(With(neighbour + "; sleep 0.1", neighbour + "; sleep 0.1"));
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
}

TEST_F(CrashLimits, ASmallDiskIsNamedAsTheCause) {
  rig::MountMemory(temporary_, "size=40m");
  ExpectRefusal({"run", "--workload", "yes >a", "--check", ":"}, "TMPDIR");
  EXPECT_EQ(NamesIn(temporary_), Words());
  umount(temporary_.c_str());
}

TEST_F(CrashLimits, ProcessesThatAreLeftAreNamedAndEnded) {
  ExpectRefusal(With("setsid sleep 100 &", ":"), "the workload left processes running: sleep");
  ExpectRefusal(With(":", "sleep 100 &"), "the check left processes running: sleep");
}

TEST_F(CrashLimits, KillZeroReachesOnlyTheCommandsOwnProcesses) {
  const std::string tidy = "sleep 100 & trap : TERM; sleep 0.02; kill 0; wait; :";
  ExpectNoFault({"--workload", "touch a;" + tidy, "--check", tidy});
}

TEST_F(CrashLimits, CtrlCLeavesNothing) {
  const std::string stall = R"(touch "$SCRATCH/there"; sleep 100)";
  for (const auto& [workload, check] :
       {std::pair("while :; do seq 9999 >a; sync; done & " + stall, std::string(":")),
        {"touch a", "test -e a || { " + stall + "; }"}}) {
    rig::Process tester(
        LaunchOf({"run", "--keep", "trace", "--workload", workload, "--check", check}),
        scratch_ / "log");
    ASSERT_TRUE(Eventually([&] { return remove(scratch_ / "there"); }));
    tester.Signal(SIGINT);
    ASSERT_TRUE(tester.WaitFor(std::chrono::seconds(20)));
    EXPECT_EQ(tester.Wait(), 128 + SIGINT);
    EXPECT_FALSE(exists(scratch_ / "trace"));
    EXPECT_FALSE(exists(Path("/dev/shm/clogfs-crash")));
    EXPECT_EQ(NamesIn(temporary_), Words());
  }
}

TEST_F(CrashLimits, ItNeedsNoRootWhereFuseIsOpen) {
  const Path device = scratch_ / "dev/fuse";
  create_directory(device.parent_path());
  rig::MountMemory(device.parent_path(), "");
  Checked(mknod(device.c_str(), S_IFCHR, makedev(10, 229)), "make a device");
  Checked(mount(device.c_str(), "/dev/fuse", nullptr, MS_BIND, nullptr), "mount");
  rig::Launch launch = LaunchOf(
      {"run", "--pg", TestBindirs().front(), "--states", "10", "--set", "fsync=off", "--sql",
       SqlFile("create table t as select 1; \\! sync\ninsert into t values (2)")});
  launch.command[0] = scratch_ / "clogfs-crash";
  copy_file(rig::CrashBinary(), launch.command[0]);
  launch.user = rig::ClusterUser();
  EXPECT_TRUE(Mentions(rig::Run(launch).err, "Cannot open /dev/fuse"));

  permissions(device, std::filesystem::perms(0666));
  const Outcome outcome = rig::Run(launch);
  umount2("/dev/fuse", MNT_DETACH);
  umount2(device.parent_path().c_str(), MNT_DETACH);
  EXPECT_EQ(outcome.exit_code, 1) << outcome.err;
  EXPECT_TRUE(Mentions(outcome.out, "table public.t "));
}

}  // namespace
}  // namespace clogfs::test
