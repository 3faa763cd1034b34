// The daemon's processes: how they start, stop and die.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>

#include "clogengine/host/process_watch.h"
#include "iosched/linux_disk.h"
#include "rig/call_filter.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

constexpr std::chrono::seconds kPatience(60);

pid_t PidOf(const Mount& mount, const std::string& process) {
  return mount.Status().at(process + "_pid");
}

class Daemon : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void ExpectDeadMounts() {
    EXPECT_EQ(MountPoints().size(), 5U);
    EXPECT_EQ(ErrnoOf(open(Control().c_str(), O_RDWR)), ENOTCONN);
    const Outcome text = Clogfs({"status"});
    EXPECT_EQ(text.exit_code, 3);
    EXPECT_TRUE(Mentions(text.out, "has died"));
    EXPECT_EQ(nlohmann::json::parse(Clogfs({"status", "--format", "json"}).out).at("dead_mounts"),
              true);
  }

  void ExpectNothingLeft() {
    EXPECT_TRUE(MountPoints().empty());
    EXPECT_FALSE(exists(Socket()));
    EXPECT_TRUE(Mentions(Clogfs({"status"}).out, "is not mounted"));
  }

  Path Socket() const { return data() / "global/pgsql_tmp"; }
};

TEST_F(Daemon, MountWarnsOfBackupToolsThatSkipMounts) {
  EXPECT_TRUE(Mentions(VisibleMount(data()).said(), "--one-file-system"));
}

TEST_F(Daemon, TheWorkerRunsAsTheOwnerWithNoWayBack) {
  const VisibleMount mount(data());
  const std::string status = ReadFile(fmt::format("/proc/{}/status", PidOf(mount, "worker")));
  EXPECT_TRUE(Mentions(status, fmt::format("Uid:\t{0}\t{0}\t{0}\t{0}\n", rig::ClusterUser().uid)));
  EXPECT_TRUE(Mentions(status, fmt::format("Gid:\t{0}\t{0}\t{0}\t{0}\n", rig::ClusterUser().gid)));
  EXPECT_TRUE(Mentions(status, "CapPrm:\t0000000000000000\n"));
  EXPECT_EQ(std::filesystem::status(State()).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(Daemon, UnmountReturnsOnceAllProcessesHaveLetGo) {
  for (int round = 0; round < 3; ++round) {
    VisibleMount mount(data());
    const ProcessWatch keeper(PidOf(mount, "keeper"));
    const ProcessWatch worker(PidOf(mount, "worker"));
    const ProcessWatch spare(PidOf(mount, "spare"));
    mount.Unmount();
    ExpectNothingLeft();
    EXPECT_FALSE(worker.Alive());
    EXPECT_FALSE(spare.Alive());
    EXPECT_TRUE(keeper.WaitForExit(kPatience));
  }
}

TEST_F(Daemon, InTheForegroundItLogsToStandardErrorAndStopsOnASignal) {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    const Path log = scratch_ / fmt::format("output-{}", signal);
    rig::Process daemon({{rig::ClogfsBinary(), "mount", "--foreground", "-D", data()}}, log);
    ASSERT_TRUE(Eventually([&] { return bool{Mentions(ReadFile(log), "mounted on")}; }));
    const Outcome status = Clogfs({"status", "--format", "json"});
    EXPECT_EQ(nlohmann::json::parse(status.out).at("keeper_pid"), daemon.pid());
    daemon.Signal(signal);
    EXPECT_EQ(daemon.Wait(), 0);
    EXPECT_TRUE(Mentions(ReadFile(log), "info: unmounted"));
    ExpectNothingLeft();
  }
}

TEST_F(Daemon, ItMountsWhenStartedWithItsStandardStreamsClosed) {
  const Outcome outcome = rig::Run(
      {{"sh", "-c", R"(exec "$0" mount -D "$1" <&- >&- 2>&-)", rig::ClogfsBinary(), data()}});
  EXPECT_EQ(outcome.exit_code, 0);
  ASSERT_EQ(Clogfs({"status"}).exit_code, 0);
  WriteFile(Xact() / "0001", "served");
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  ExpectNothingLeft();
}

TEST_F(Daemon, UnmountingAnyOneMountByHandTakesThemAll) {
  for (const Path& point : {Xact(), Folder(Slru::kMembers), Control()}) {
    const VisibleMount mount(data());
    const ProcessWatch keeper(PidOf(mount, "keeper"));
    // The open file keeps the connection alive, so only the mount table tells.
    Descriptor open_file = OpenFile(point, O_RDONLY);
    ASSERT_EQ(umount2(point.c_str(), MNT_DETACH), 0);
    ASSERT_TRUE(Eventually([&] { return MountPoints().empty(); })) << point;
    open_file.Close();
    ASSERT_TRUE(keeper.WaitForExit(kPatience));
    ExpectNothingLeft();
  }
}

TEST_F(Daemon, AKilledDaemonLeavesDeadMountsThatUnmountClears) {
  VisibleMount mount(data());
  mount.KillDaemon();
  ExpectDeadMounts();
  const Outcome unmount = Clogfs({"unmount"});
  EXPECT_EQ(unmount.exit_code, 0);
  EXPECT_TRUE(Mentions(unmount.out, "cleared a dead daemon's mounts"));
  ExpectNothingLeft();
}

using Dozing = ClusterFixture;

TEST_F(Dozing, AnIdleDaemonShedsThreadsAndStillHealsAndServes) {
  const Mount mount(data());
  cluster().Start();
  ASSERT_TRUE(BecomesProtected(mount));
  const Workload workload(cluster(), "a");
  cluster().Connect().Query("checkpoint");
  const Path tasks = fmt::format("/proc/{}/task", PidOf(mount, "worker"));
  const auto serving_threads = [&] {
    int count = 0;
    for (const Path& task : std::filesystem::directory_iterator(tasks)) {
      std::string name;
      std::ifstream(task / "comm") >> name;
      count += name == "directory" || name == "gate" ? 1 : 0;
    }
    return count;
  };
  constexpr int kConnections = 5;
  ASSERT_GT(serving_threads(), kConnections);
  ASSERT_TRUE(Eventually([&] { return serving_threads() == kConnections; }));

  ASSERT_TRUE(remove(Xact() / "0000"));
  EXPECT_TRUE(Eventually([&] { return exists(Xact() / "0000"); }));
  const Workload later(cluster(), "b");
  cluster().Stop();
  cluster().Start();
  workload.Verify(cluster());
  later.Verify(cluster());
  EXPECT_EQ(mount.Count("worker_restarts"), 0U);
}

TEST_F(Daemon, AKilledDaemonLeavesDeadMountsThatMountReplaces) {
  VisibleMount mount(data());
  WriteFile(Xact() / "0001", "never synced");
  mount.KillDaemon();
  ExpectDeadMounts();
  const VisibleMount again(data());
  EXPECT_EQ(MountPoints().size(), 5U);
  EXPECT_EQ(again.Count("adoptions"), 0U);
  EXPECT_EQ(ReadFile(Xact() / "0001"), "never synced");
}

TEST_F(Daemon, WithoutKeeperAndSpareTheWorkerServesOnAndSaysSo) {
  VisibleMount mount(data());
  rig::KillTogether({PidOf(mount, "keeper"), PidOf(mount, "spare")});
  WriteFile(Xact() / "0001", "served");
  EXPECT_TRUE(mount.Status().at("keeper_pid").is_null());
  EXPECT_TRUE(Mentions(mount.StatusText(), "the keeper has died"));
  EXPECT_TRUE(Mentions(Clogfs({"mount"}).err, "already mounted"));
  mount.Unmount();
  ExpectNothingLeft();
  EXPECT_EQ(ReadFile(Xact() / "0001"), "served");
}

TEST_F(Daemon, ItUsesIoUringWhereItMay) {
  if (!MakeUringDisk()) GTEST_SKIP() << "this system forbids io_uring";
  EXPECT_EQ(VisibleMount(data()).Status().at("sync_method"), "io_uring");
}

TEST_F(Daemon, ThePoolTakesOverWhereIoUringIsForbidden) {
  for (const uint32_t call : {SYS_io_uring_setup, SYS_io_uring_enter}) {
    std::optional<VisibleMount> mount;
    rig::WithForbidden(call, EPERM, [&] { mount.emplace(data()); });
    EXPECT_EQ(mount->Status().at("sync_method"), MakePoolDisk()->Method());
    const uint64_t before = mount->Count("files_synced");
    WriteFile(Xact() / "0001", "synced");
    EXPECT_EQ(fsync(OpenFile(Xact() / "0001", O_RDONLY).get()), 0);
    EXPECT_EQ(mount->Count("files_synced"), before + 1);
  }
}

class DaemonWithServer : public Daemon {
 protected:
  bool NeedsServer() const override { return true; }
};

TEST_F(DaemonWithServer, SigtermUnmountsAndTheServerCarriesOn) {
  const VisibleMount mount(data(), {"--mode", "checkpoint"});
  cluster().Start();
  const Workload workload(cluster(), "a");
  const ProcessWatch keeper(PidOf(mount, "keeper"));
  kill(PidOf(mount, "keeper"), SIGTERM);
  ASSERT_TRUE(keeper.WaitForExit(kPatience));
  ExpectNothingLeft();
  EXPECT_FALSE(exists(Parts() / "valid")) << "the server now changes the files unseen";
  cluster().Stop();
  cluster().Start();
  workload.Verify(cluster());
}

TEST_F(DaemonWithServer, UnmountReachesAServersOwnCopyOfTheMounts) {
  const VisibleMount mount(data());
  rig::Launch launch = cluster().Tool("postgres", {"-D", data(), "-k", data().parent_path()});
  launch.command.insert(launch.command.begin(),
                        {"unshare", "--mount", "--setgid", std::to_string(launch.user->gid),
                         "--setuid", std::to_string(launch.user->uid)});
  launch.user.reset();
  rig::Process server(launch, scratch_ / "server.log");
  ASSERT_TRUE(
      Eventually([&] { return rig::Run(cluster().Tool("pg_isready", {})).exit_code == 0; }));

  const Outcome outcome = Clogfs({"unmount"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_FALSE(Mentions(ReadFile(fmt::format("/proc/{}/mounts", server.pid())), "fuse.clogfs"));
  EXPECT_TRUE(MountPoints().empty());
  EXPECT_NO_THROW(cluster().Connect().Query("select txid_current(); checkpoint"));
  server.Signal(SIGINT);
  EXPECT_EQ(server.Wait(), 0);
  EXPECT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 3; }));
}

TEST_F(DaemonWithServer, AfterARefusedUnmountItDefersAndProtectsAgain) {
  const VisibleMount mounted(data(), {"--mode", "checkpoint"});
  cluster().Start();
  rig::KillTogether({PidOf(mounted, "keeper"), PidOf(mounted, "spare")});
  ASSERT_EQ(kill(static_cast<pid_t>(mounted.Count("worker_pid")), SIGTERM), 0);
  EXPECT_TRUE(Eventually([&] { return mounted.Count("adoptions") == 2; }));
  EXPECT_EQ(mounted.Status().at("deferring"), true);
}

TEST_F(DaemonWithServer, ItDoesNotWaitForItselfOverAProcessThatWorksInAMount) {
  const VisibleMount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));
  rig::Process script({{"sh", "-c", "echo $$ > ../postmaster.pid && ls && mv 0000 0000.bak"},
                       rig::ClusterUser(),
                       {},
                       Xact()},
                      scratch_ / "script.log");
  ASSERT_TRUE(Eventually([&] { return !script.Running(); }));
  EXPECT_EQ(script.Wait(), 0);
}

TEST_F(DaemonWithServer, NoCheckpointIsRecordedOnceTheDaemonHasDied) {
  VisibleMount mount(data(), {"--mode", "checkpoint"});
  cluster().Start();
  const Workload workload(cluster(), "a");
  const Bytes control = ReadFile(Control());
  mount.KillDaemon();
  EXPECT_THROW(cluster().Connect().Query("checkpoint"), rig::SqlError);
  cluster().Kill();

  const VisibleMount again(data());
  EXPECT_TRUE(ReadFile(Control()) == control);
  cluster().Start();
  workload.Verify(cluster());
  cluster().Stop();
}

TEST_F(DaemonWithServer, ClearingDeadMountsUnderAServerVoidsTheState) {
  VisibleMount mount(data());
  cluster().Start();
  mount.KillDaemon();
  EXPECT_TRUE(Mentions(Clogfs({"mount"}).err, "A server is running"));
  ASSERT_TRUE(exists(Parts() / "valid"));
  mount.Unmount();
  EXPECT_FALSE(exists(Parts() / "valid"));
  const Workload workload(cluster(), "a");
  workload.Verify(cluster());
}

TEST_F(DaemonWithServer, ARestingDaemonCreatesNoFilesUntilTheNextServerStarts) {
  const VisibleMount mount(data());
  cluster().Start();
  const Workload workload(cluster(), "a");
  cluster().Stop();
  ASSERT_EQ(mount.Status().at("resting"), true);

  // As pg_rewind does it.
  remove_all(State());
  WriteFile(Xact() / "0001", "copied in");
  ASSERT_TRUE(remove(Xact() / "0001"));
  EXPECT_FALSE(Eventually([&] { return exists(State()) || exists(Socket()); },
                          std::chrono::milliseconds(2500)));

  EXPECT_EQ(mount.Status().at("resting"), true);
  cluster().Start();
  workload.Verify(cluster());
  EXPECT_TRUE(BecomesProtected(mount));
  cluster().Stop();
}

}  // namespace
}  // namespace clogfs::test
