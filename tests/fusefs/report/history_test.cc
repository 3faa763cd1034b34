// What stays on record after a worker or a daemon has gone.

#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>

#include "clogengine/base/encoding.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_history.h"
#include "iosched/linux_disk.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using nlohmann::json;
using Stop = History::Stop;

TEST(HowADaemonEnded, IsADeathUnlessItsMachineOrItsContainerEndedToo) {
  const DaemonPlace then{"boot", 7, 801, 12};
  EXPECT_EQ(HowItEnded(then, then, false), Stop::kDied);
  EXPECT_EQ(HowItEnded(then, then, true), Stop::kDied);
  EXPECT_EQ(HowItEnded(then, {"", 0, 801, 12}, true), Stop::kDied);
  EXPECT_EQ(HowItEnded(then, {"next", 8, 802, 12}, false), Stop::kReboot);
  EXPECT_EQ(HowItEnded(then, {"boot", 900, 801, 12}, true), Stop::kClean);
  EXPECT_EQ(HowItEnded(then, {"boot", 900, 801, 12}, false), Stop::kDied);
}

TEST(HowADaemonEnded, IsNotToldByACopyOfItsState) {
  const DaemonPlace then{"boot", 7, 801, 12};
  EXPECT_EQ(HowItEnded(then, {"boot", 7, 801, 13}, false), Stop::kUnknown);
  EXPECT_EQ(HowItEnded(then, {"boot", 7, 802, 12}, false), Stop::kUnknown);
}

class HistoryFile : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }
  Path File() const { return Parts() / "history"; }
  std::optional<History> Read() const { return DaemonHistory::Read(FindDataDirectory(data())); }

  // A worker that heals so many pages, and is then killed.
  History Work(uint64_t pages_healed, bool at_rest = false) const {
    const AsOwner as_owner(FindDataDirectory(data()));
    DaemonHistory history(OpenLinuxDirectory(data() / "global"));
    history.Keep(pages_healed, at_rest);
    return history.history();
  }
};

TEST_F(HistoryFile, HasTheLayoutInTheManual) {
  MakeStateFolders();
  Bytes stored("\0\3", 2);
  stored += "0f0e0d0c-0b0a-0908-0706-050403020100";
  for (const uint64_t field : {1, 2, 3, 4, 5, 6, 7}) Put(stored, field);
  Put(stored, Crc32c(stored));
  WriteFile(File(), stored + "what a later release adds");
  rig::GiveToClusterUser(File());
  const History history = Read().value();
  EXPECT_EQ(history.last_stop, Stop::kReboot);
  EXPECT_EQ(history.deaths, 4U);
  EXPECT_EQ(history.death_found_at, 5);
  EXPECT_EQ(history.pages_healed, 6U);
  EXPECT_EQ(history.healed_at, 7);
}

TEST_F(HistoryFile, TellsOfNoDeathWhileADaemonHasTheLock) {
  MakeStateFolders();
  Work(0);
  Descriptor lock = TryDaemonLock(FindDataDirectory(data()));
  EXPECT_EQ(Read().value().deaths, 0U);
  lock.Close();
  EXPECT_EQ(Read().value().deaths, 1U);
}

TEST_F(HistoryFile, IsOverwrittenAtRestButNeverCreated) {
  EXPECT_EQ(Work(1).pages_healed, 1U);
  EXPECT_FALSE(exists(State()));
  MakeStateFolders();
  Work(1, true);
  EXPECT_FALSE(exists(File()));
  Work(2);
  Work(3, true);
  EXPECT_EQ(Read().value().pages_healed, 5U);
}

TEST_F(HistoryFile, StartsAfreshIfItIsDamagedOrNoFileOfOurs) {
  MakeStateFolders();
  WriteFile(scratch_ / "other", "other");
  rig::GiveToClusterUser(scratch_ / "other");
  const std::vector<std::function<void()>> mishaps = {
      [&] { FlipBit(File(), 70); }, [&] { resize_file(File(), 9); },
      [&] { permissions(File(), std::filesystem::perms::none); },
      [&] { remove(File()), mkfifo(File().c_str(), 0666); },
      [&] { remove(File()), create_symlink(scratch_ / "other", File()); }};
  Work(9);
  for (const auto& mishap : mishaps) {
    mishap();
    EXPECT_FALSE(Read());
    Work(1);
    EXPECT_EQ(Read().value().pages_healed, 1U);
  }
  EXPECT_EQ(ReadFile(scratch_ / "other"), "other");
}

TEST_F(HistoryFile, IsLeftAloneInAStateFolderThatIsNotOurs) {
  MakeStateFolders();
  Work(1);
  const auto expect_untouched = [&] {
    const Bytes before = ReadFile(File());
    EXPECT_FALSE(Read());
    DaemonHistory::Settle(FindDataDirectory(data()));
    EXPECT_EQ(Work(2).pages_healed, 2U);
    EXPECT_EQ(ReadFile(File()), before);
  };
  WriteFile(Parts() / "format", "2\n");
  rig::GiveToClusterUser(Parts() / "format");
  expect_untouched();
  remove(Parts() / "format");
  rename(State(), scratch_ / "elsewhere");
  create_directory_symlink(scratch_ / "elsewhere", State());
  expect_untouched();
}

class OnRecord : public ClusterFixture {
 protected:
  json Status() const { return json::parse(Clogfs({"status", "--format", "json"}).out); }

  void ExpectHistory(const json& last_stop, int deaths) const {
    const json status = Status();
    EXPECT_EQ(status.at("last_stop"), last_stop);
    EXPECT_EQ(status.at("daemon_deaths"), deaths);
  }

  bool MetricSaysDead() const {
    return Mentions(Clogfs({"status", "--format", "prometheus"}).out,
                    fmt::format("clogfs_daemon_dead{{data_directory={:?}}} 1", data().native()));
  }

  std::vector<std::string> ServerUnderRun() {
    return {
        rig::ClogfsBinary(), "run", "-D", data(), "--", cluster().postgres().Tool("postgres"), "-k",
        data().parent_path()};
  }

  bool ServerIsReady() const {
    return Eventually([&] { return !!Mentions(ReadFile(scratch_ / "log"), "ready to accept"); });
  }
};

TEST_F(OnRecord, ADeathOutlastsItsMountsAndTheNextDaemon) {
  VisibleMount(data()).Unmount();
  ExpectHistory("clean", 0);
  EXPECT_FALSE(MetricSaysDead());
  VisibleMount first(data());
  first.KillDaemon();
  ExpectHistory("died", 1);
  first.Unmount();
  ExpectHistory("died", 1);
  EXPECT_TRUE(MetricSaysDead());
  EXPECT_TRUE(Clogfs({"status"}).out.starts_with("DEAD: the daemon has died, and no server runs"));
  EXPECT_TRUE(Mentions(Clogfs({"doctor"}).out, "The last daemon died"));

  VisibleMount second(data());
  EXPECT_TRUE(Mentions(second.said(), "the daemon before this one died"));
  EXPECT_FALSE(MetricSaysDead());
  second.KillDaemon();
  VisibleMount third(data());
  ExpectHistory("died", 2);
  EXPECT_TRUE(Mentions(third.StatusText(), "2 death(s) of a daemon in all, the last found at 2"));
  third.Unmount();
  ExpectHistory("clean", 2);
}

TEST_F(OnRecord, ADeathUnderRunOutlastsTheServerAndItsNamespace) {
  rig::Process server({ServerUnderRun()}, scratch_ / "log");
  ASSERT_TRUE(ServerIsReady());
  const json alive = Status();
  rig::KillTogether({alive.at("spare_pid"), alive.at("keeper_pid"), alive.at("worker_pid")});
  server.Signal(SIGQUIT);
  server.Wait();
  const json status = Status();
  EXPECT_EQ(status.at("dead_mounts"), false);
  EXPECT_TRUE(status.value("verdict", "").starts_with("DEAD"));
  EXPECT_TRUE(MetricSaysDead());
  cluster().Start();
  EXPECT_EQ(Status().at("verdict"),
            "NOT PROTECTED: the daemon has died, and the server runs without clogfs.");
  cluster().Stop();
  ExpectHistory("died", 1);
}

TEST_F(OnRecord, AContainerThatEndsWithItsServerIsNoDeath) {
  std::vector<std::string> command = ServerUnderRun();
  command.insert(command.begin(), {"unshare", "--pid", "--fork", "--mount-proc"});
  rig::Process container({command}, scratch_ / "log");
  ASSERT_TRUE(ServerIsReady());
  kill(rig::ChildrenOf(container.pid()).at(0), SIGINT);
  EXPECT_EQ(container.Wait(), 0);
  ExpectHistory("clean", 0);
}

TEST_F(OnRecord, ARebootIsNoDeath) {
  VisibleMount before(data());
  before.KillDaemon();
  for (const std::string& point : MountPoints()) umount2(point.c_str(), MNT_DETACH);
  constexpr const char* kBootId = "/proc/sys/kernel/random/boot_id";
  WriteFile(scratch_ / "boot_id", "0f0e0d0c-0b0a-0908-0706-050403020100\n");
  permissions(scratch_ / "boot_id", std::filesystem::perms{0644});
  ASSERT_EQ(mount((scratch_ / "boot_id").c_str(), kBootId, nullptr, MS_BIND, nullptr), 0);
  EXPECT_EQ(Status().at("verdict"),
            "Not mounted since a reboot or a power cut, and no server runs.");
  EXPECT_FALSE(MetricSaysDead());
  const VisibleMount after(data());
  ExpectHistory("reboot", 0);
  EXPECT_EQ(umount2(kBootId, MNT_DETACH), 0);
}

TEST_F(OnRecord, HealedPagesOutlastAWorkerAndADaemon) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  remove(Xact() / "0000");
  VisibleMount mount(data());
  mount.KillWorker();
  mount.AwaitNewWorker();
  EXPECT_EQ(mount.Count("pages_healed"), 0U);
  EXPECT_EQ(mount.Count("lifetime_pages_healed"), 1U);
  ExpectHistory("clean", 0);
  mount.Unmount();
  EXPECT_TRUE(Mentions(Clogfs({"status"}).out, "1 page(s) healed in all, the last at 2"));
  remove(Xact() / "0000");
  EXPECT_EQ(VisibleMount(data()).Count("lifetime_pages_healed"), 2U);
}

TEST_F(OnRecord, AnUpgradeOrANewKeeperIsNoDeath) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  remove(Xact() / "0000");
  const VisibleMount mount(data());
  ASSERT_EQ(Clogfs({"upgrade"}).exit_code, 0);
  rig::KillAndAwait({mount.Status().at("keeper_pid")});
  ASSERT_TRUE(Eventually([&] { return mount.Count("keeper_restarts") == 1; }));
  ExpectHistory("clean", 0);
  EXPECT_EQ(mount.Count("lifetime_pages_healed"), 1U);
  EXPECT_TRUE(Mentions(mount.StatusText(), "1 of the keeper, 1 upgrade(s)"));
}

TEST_F(OnRecord, PagesThatAreHealedForAStartWithoutFuseCountToo) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  remove(Xact() / "0000");
  // In the sandbox's namespace only: a device on a nodev mount cannot be opened, even by root.
  ASSERT_EQ(mount("/dev/fuse", "/dev/fuse", nullptr, MS_BIND, nullptr), 0);
  EXPECT_EQ(mount(nullptr, "/dev/fuse", nullptr, MS_REMOUNT | MS_BIND | MS_NODEV, nullptr), 0);
  EXPECT_EQ(Clogfs({"mount", "--optional"}).exit_code, 0);
  ASSERT_EQ(umount("/dev/fuse"), 0);
  EXPECT_EQ(Status().at("lifetime_pages_healed"), 1);
  ExpectHistory("clean", 0);
}

TEST_F(OnRecord, ADeletedHistoryComesBackOnlyOnceTheDaemonHasRested) {
  const VisibleMount mount(data());
  cluster().Start();
  cluster().Stop();
  ASSERT_TRUE(Eventually([&] { return mount.Status().at("resting") == true; }));
  ASSERT_TRUE(remove(Parts() / "history"));
  ExpectHistory(nullptr, 0);  // Being asked has the daemon bring the file up to date.
  EXPECT_FALSE(exists(Parts() / "history"));
  cluster().Start();
  EXPECT_TRUE(Eventually([&] { return exists(Parts() / "history"); }));
}

TEST_F(OnRecord, AHistoryThatCannotBeWrittenStopsNothing) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  remove(Parts() / "history");
  create_directory(Parts() / "history");
  remove(Xact() / "0000");
  VisibleMount mount(data());
  EXPECT_TRUE(BecomesProtected(mount));
  EXPECT_EQ(mount.Count("lifetime_pages_healed"), 1U);
  mount.Unmount();
  EXPECT_EQ(Status().at("daemon_deaths"), nullptr);
}

}  // namespace
}  // namespace clogfs::test
