// Only the server sees the directories. Everyone else gets the native files, and backups restore.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lab/live_daemon.h"
#include "tests/cluster_fixture.h"
#include "tests/expectations.h"

namespace clogfs::test {
namespace {

using Words = std::vector<std::string>;

class Hiding : public ClusterFixture {
 protected:
  void TearDown() override {
    ClusterFixture::TearDown();
    if (IsSkipped()) return;
    EXPECT_TRUE(Eventually([&] { return !IsMountPoint(data()); })) << "a cover is left";
  }

  static bool IsMountPoint(const Path& path) {
    return Mentions(ReadFile("/proc/self/mountinfo"), " " + path.native() + " ");
  }
  static dev_t DeviceAt(const Path& path) {
    struct stat status {};
    Checked(stat(path.c_str(), &status), "stat", path.native());
    return status.st_dev;
  }
  Path AsTheServerHasIt(const Path& relative) {
    return Path(fmt::format("/proc/{}/cwd", cluster().Pid())) / relative;
  }
  nlohmann::json Status() const { return lab::LiveDaemon(data()).Status(); }

  // Nobody reads the rows, so only pg_xact tells that they are there.
  void Add100Rows() {
    rig::Connection session = cluster().Connect();
    session.Query("create table if not exists t (n int)");
    session.Query("insert into t select generate_series(1, 100)");
    session.Query("checkpoint");
  }
  static int64_t Rows(const rig::Cluster& server) {
    return server.Connect().Number("select count(*) from t");
  }

  void ExpectOnlyTheServerOnTheMounts() {
    const uint64_t writes = Status().at("control_writes");
    Add100Rows();
    EXPECT_TRUE(Eventually([&] { return Status().at("protected") == true; }));
    const nlohmann::json status = Status();
    EXPECT_EQ(status.at("deferring"), true);
    EXPECT_GT(status.at("control_writes"), writes)
        << "a checkpoint has written pg_control past clogfs";
    for (const Slru slru : SlrusOf(version())) {
      EXPECT_EQ(DeviceAt(Folder(slru)), DeviceAt(data()));
      EXPECT_NE(DeviceAt(AsTheServerHasIt(SlruPath(slru, version()))), DeviceAt(data()));
    }
  }

  void ExpectEachBackupToRestore(int64_t rows) {
    for (const char* tool : {R"(tar --one-file-system -C "$0" -cf - . | tar -C "$1" -xf -)",
                             R"(rsync -ax "$0/" "$1")", R"(cp -ax "$0/." "$1")"}) {
      SCOPED_TRACE(tool);
      rig::Cluster restored(cluster().postgres(), scratch_ / "restored");
      rig::MakeClusterFolder(restored.data());
      rig::Run(
          {{"sh", "-c", tool, data(), restored.data()}});  // clogfs's state may change under it.
      remove(restored.data() / "postmaster.pid");
      restored.Start();
      EXPECT_EQ(Rows(restored), rows);
      restored.Kill();
      remove_all(restored.data());
    }
  }

  void Attach() {
    rig::Process attach(lab::LiveDaemon(data()).AttachCommand({}), scratch_ / "attach.log");
    ASSERT_TRUE(Eventually([&] {
      cluster().Connect().Query("select txid_current(); checkpoint");
      return !attach.Running();
    }));
    ASSERT_EQ(attach.Wait(), 0) << ReadFile(scratch_ / "attach.log");
  }

  std::unique_ptr<rig::Process> ShellInTheDataDirectory() {
    auto shell = std::make_unique<rig::Process>(
        rig::Launch{.command = {"sleep", "600"}, .directory = data()}, scratch_ / "shell.log");
    EXPECT_TRUE(Eventually(
        [&] { return equivalent(Path(fmt::format("/proc/{}/cwd", shell->pid())), data()); }));
    return shell;
  }

  Path MountAVolume(const char* name) {
    rig::MakeClusterFolder(data() / name);
    Checked(mount("volume", (data() / name).c_str(), "tmpfs", 0, nullptr), "mount a tmpfs");
    WriteFile(data() / name / "file", name);
    return Path(name) / "file";
  }
};

class HidingOnEach : public Hiding, public testing::WithParamInterface<std::string> {
  std::string Bindir() const override { return GetParam(); }
};

TEST_P(HidingOnEach, BackupsThatKeepToOneFilesystemRestoreUnderAMount) {
  const Mount mount(data());
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  ExpectEachBackupToRestore(100);
  cluster().Stop();
  EXPECT_EQ(MountPoints(), Words{Control()});
  EXPECT_FALSE(IsMountPoint(data()));
  ExpectEachBackupToRestore(100);
}

TEST_P(HidingOnEach, BackupsThatKeepToOneFilesystemRestoreUnderAnAttach) {
  cluster().Start();
  ASSERT_NO_FATAL_FAILURE(Attach());
  ExpectOnlyTheServerOnTheMounts();
  ExpectEachBackupToRestore(100);
  cluster().Stop();
  EXPECT_TRUE(Eventually([&] { return MountPoints().empty(); }));
}

TEST_P(HidingOnEach, EveryLaterStartIsProtectedHoweverTheLastServerEnded) {
  const Mount mount(data());
  for (const auto end : {&rig::Cluster::Stop, &rig::Cluster::StopImmediately, &rig::Cluster::Kill,
                         &rig::Cluster::Stop}) {
    cluster().Start();
    ExpectOnlyTheServerOnTheMounts();
    (cluster().*end)();
  }
  EXPECT_EQ(mount.Count("adoptions"), 1U);
}

TEST_P(HidingOnEach, OnlyForceTakesTheGateFromARunningServerAndThatEndsDeferring) {
  const Mount mount(data());
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  ASSERT_EQ(umount(Control().c_str()), -1);
  EXPECT_EQ(errno, EBUSY);
  Checked(umount2(Control().c_str(), MNT_DETACH), "unmount the gate");
  EXPECT_TRUE(Eventually([&] { return MountPoints().empty(); }));
  Add100Rows();
  EXPECT_EQ(Rows(cluster()), 200);
}

// In its own namespace, where the daemon sees no mount go.
TEST_P(HidingOnEach, ACheckpointThatGoesRoundTheGateEndsDeferring) {
  const Mount mount(data());
  const rig::User owner = rig::ClusterUser();
  cluster().Launch({"unshare", "--mount", fmt::format("--setuid={}", owner.uid),
                    fmt::format("--setgid={}", owner.gid)});
  ASSERT_TRUE(cluster().AwaitConnections());
  ExpectOnlyTheServerOnTheMounts();
  rig::RunOrThrow({{"nsenter", "--mount", "--target", std::to_string(cluster().Pid()), "umount",
                    "--lazy", Control()}});
  // Up to 11 the server comes by the gate beneath the cover.
  if (version() < kPostgres12) return ExpectOnlyTheServerOnTheMounts();
  Add100Rows();
  EXPECT_TRUE(
      Eventually([&] { return Status().at("deferring") == false; }, std::chrono::seconds(10)));
  EXPECT_TRUE(Mentions(mount.StatusText(), "a checkpoint has written pg_control past clogfs"));
}

CLOGFS_ON_EACH_VERSION(HidingOnEach);

TEST_F(Hiding, TheControlOfVisibleMountsIsLeftOutOfABackup) {
  const VisibleMount mount(data());
  EXPECT_TRUE(Mentions(mount.said(), "the mounts are visible"));
  const std::string list = rig::RunOrThrow(
      {{"sh", "-c", R"(tar --one-file-system -C "$0" -cf - . | tar -tf -)", data()}});
  EXPECT_FALSE(Mentions(list, FirstFile(Slru::kXact)));
}

TEST_F(Hiding, StatusStraightAfterAStartRaisesNoAlarm) {
  for (int start = 0; start < 8; ++start) {
    Mount mount(data());
    cluster().Start();
    EXPECT_EQ(mount.Status().at("protected"), true) << start;
    cluster().Kill();
    mount.Unmount();
    remove_all(State());
  }
}

TEST_F(Hiding, PgCtlRestartStaysProtectedAndPilesUpNoCovers) {
  const Mount mount(data());
  const auto pg_ctl = [&](const char* verb) {
    rig::RunOrThrow(cluster().Tool(
        "pg_ctl", {verb, "-w", "-D", data(), "-l", data() / "log", "-o",
                   fmt::format("-k {}", cluster().LogFile().parent_path().native())}));
  };
  pg_ctl("start");
  for (int round = 0; round < 5; ++round) {
    pg_ctl("restart");
    EXPECT_EQ(Status().at("server_bypassing"), false);
    EXPECT_EQ(DeviceAt(Xact()), DeviceAt(data()));
    EXPECT_EQ(MountPoints().size(), SlrusOf(version()).size() + 2);
  }
  pg_ctl("stop");
}

TEST_F(Hiding, ACoverThatAShellIsInStaysUntilTheShellLeaves) {
  Mount mount(data());
  cluster().Start();
  std::unique_ptr<rig::Process> shell = ShellInTheDataDirectory();
  const Path its_folder = fmt::format("/proc/{}/cwd", shell->pid());
  EXPECT_TRUE(Status().at("exposed_pids").empty());
  cluster().Stop();
  EXPECT_EQ(read_symlink(its_folder), data());

  // This server works in the old cover, and so the shell sees its mounts.
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  EXPECT_EQ(Status().at("exposed_pids"), nlohmann::json::array({shell->pid()}));
  EXPECT_TRUE(Mentions(mount.StatusText(), fmt::format("PID {} entered", shell->pid())));
  cluster().Stop();
  mount.Unmount();
  EXPECT_EQ(MountPoints(), Words());
  EXPECT_EQ(read_symlink(its_folder), data());
  EXPECT_TRUE(IsMountPoint(data()));
}

TEST_F(Hiding, VolumesInsideTheDataDirectoryAreTheSameForAllWheneverTheyAreMounted) {
  const Path early = MountAVolume("early");
  const Path passing = MountAVolume("passing");
  Mount mount(data());
  cluster().Start();
  EXPECT_EQ(ReadFile(data() / early), "early");
  const Path late = MountAVolume("late");
  EXPECT_TRUE(Eventually([&] { return exists(AsTheServerHasIt(late)); }));
  Checked(umount((data() / "passing").c_str()), "unmount a volume");
  EXPECT_TRUE(Eventually([&] { return !exists(AsTheServerHasIt(passing)); }));
  cluster().Stop();
  mount.Unmount();
  for (const Path& file : {early, late}) {
    EXPECT_TRUE(exists(data() / file));
    EXPECT_EQ(umount((data() / file).parent_path().c_str()), 0);
    EXPECT_FALSE(exists(data() / file)) << "it was mounted twice";
  }
}

// As under systemd, where many services have a namespace that follows the host's.
TEST_F(Hiding, SharedMountsShowTheDirectoriesInNoOtherNamespace) {
  const char* top = scratch_.path().c_str();
  Checked(mount(top, top, nullptr, MS_BIND, nullptr), "bind");
  Checked(mount(nullptr, top, nullptr, MS_SHARED, nullptr), "share");
  {
    rig::Process service({{"unshare", "--mount", "--propagation", "slave", "sleep", "600"}},
                         scratch_ / "service.log");
    const Path process = fmt::format("/proc/{}", service.pid());
    ASSERT_TRUE(Eventually([&] { return ReadFile(process / "comm") == "sleep\n"; }));
    Mount mount(data());
    for (int server = 0; server < 2; ++server) {
      cluster().Start();
      ExpectOnlyTheServerOnTheMounts();
      EXPECT_EQ(DeviceAt(process / "root" / Xact().relative_path()), DeviceAt(data()));
      cluster().Stop();
      EXPECT_EQ(MountPoints(), Words{Control()});
    }
    mount.Unmount();
    EXPECT_FALSE(Mentions(ReadFile(process / "mountinfo"), data()));
  }
  EXPECT_EQ(umount2(top, MNT_DETACH), 0);
}

TEST_F(Hiding, DirectoriesCanBeReplacedOrLostTheMomentThatTheServerHasStopped) {
  const Mount mount(data());
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  cluster().Stop();
  rename(Xact(), scratch_ / "aside");
  rig::RunOrThrow({{"cp", "-a", scratch_ / "aside", Xact()}});
  remove_all(scratch_ / "aside");
  EXPECT_EQ(Clogfs({"check"}).exit_code, 0);
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  EXPECT_TRUE(BecomesProtected(mount));
  cluster().Stop();
  remove_all(Xact());
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  EXPECT_EQ(Rows(cluster()), 300);
}

TEST_F(Hiding, ANewKeeperAndANewProgramTakeTheMountsAwayWithTheServer) {
  const Mount mount(data());
  const lab::LiveDaemon daemon(data());
  for (const bool upgrades : {false, true}) {
    cluster().Start();
    upgrades ? daemon.Upgrade() : daemon.KillAndAwaitReplacement(lab::Victim::kKeeper);
    daemon.KillAndAwaitReplacement(lab::Victim::kWorker);
    ExpectOnlyTheServerOnTheMounts();
    cluster().StopImmediately();
    EXPECT_TRUE(Eventually([&] { return MountPoints() == Words{Control()}; }));
  }
}

TEST_F(Hiding, DeadMountsAreClearedFromUnderTheServerThoughTheCoverIsInUse) {
  Mount mount(data());
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  const std::unique_ptr<rig::Process> shell = ShellInTheDataDirectory();
  mount.KillDaemon();
  EXPECT_EQ(Status().at("dead_mounts"), true);
  mount.Unmount();
  EXPECT_EQ(MountPoints(), Words());
  Add100Rows();
  EXPECT_EQ(Rows(cluster()), 200);
}

TEST_F(Hiding, DeadMountsAreClearedThoughTheirGateHasGone) {
  Mount mount(data());
  cluster().Start();
  ExpectOnlyTheServerOnTheMounts();
  mount.KillDaemon();
  Checked(umount2((data() / "global/pg_control").c_str(), MNT_DETACH | UMOUNT_NOFOLLOW), "unmount");
  ASSERT_EQ(Clogfs({"unmount"}).exit_code, 0);
  EXPECT_EQ(MountPoints(), Words());
  Add100Rows();
  cluster().Connect().Query("checkpoint");
  EXPECT_EQ(Rows(cluster()), 200);
}

TEST_F(Hiding, WhereItCannotHideItSaysSoAndMountsNothing) {
  const Outcome unprivileged = ClogfsAsOwner("mount");
  EXPECT_EQ(unprivileged.exit_code, 1);
  EXPECT_TRUE(Mentions(unprivileged.err, "--visible"));
  rename(Xact(), data().parent_path() / "elsewhere");
  create_symlink(data().parent_path() / "elsewhere", Xact());
  const Outcome linked = Clogfs({"mount"});
  EXPECT_EQ(linked.exit_code, 1);
  EXPECT_TRUE(Mentions(linked.err, "--visible"));
  EXPECT_EQ(MountPoints(), Words());

  cluster().Launch({rig::ClogfsBinary(), "run", "-D", data(), "--"});
  ASSERT_TRUE(cluster().AwaitConnections());
  Add100Rows();
  EXPECT_EQ(Status().at("deferring"), true);
  EXPECT_EQ(MountPoints(), Words());
  cluster().Stop();
  EXPECT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 3; }));
}

}  // namespace
}  // namespace clogfs::test
