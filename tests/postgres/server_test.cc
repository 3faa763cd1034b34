// Real servers on real mounts, on each version.

#include <fmt/core.h>

#include <atomic>
#include <future>

#include "clogengine/pg/data_directory.h"
#include "lab/crash/server_faults.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

// More than the server's buffers hold of commit timestamps, at 819 to a page.
constexpr int kXidsThatEvict = 20'000;
constexpr Xid kXidsPerSegment = 4 * kSegmentBytes;

class Server : public VersionFixture {
 protected:
  bool SyncsEvictions() const { return version() < kPostgres14; }

  void Burn(int xids) {
    rig::Connection session = cluster().Connect();
    BurnXids(session, xids);
  }

  // Empties the server's own buffers, so that its answers come from the files.
  void Restart() {
    cluster().Stop();
    cluster().Start();
  }

  void SkipToXid(Xid next) {
    // The server reads the page of its next ID, and expects it to exist.
    resize_file(Xact() / "0000", kSegmentBytes);
    const char* tool = version() < kPostgres10 ? "pg_resetxlog" : "pg_resetwal";
    rig::RunOrThrow(cluster().Tool(tool, {"-x", std::to_string(next), data()}));
  }

  testing::AssertionResult CatchesUp(const rig::Cluster& standby, const std::string& marker) {
    cluster().Connect().Query("create table " + marker + " ()");
    const std::string sql = "select count(*) from pg_class where relname = '" + marker + "'";
    const bool arrived = Eventually([&] { return standby.Connect().Number(sql) == 1; });
    return testing::AssertionResult(arrived) << standby.LogTail();
  }
};

void ExpectUneventful(const Mount& mount) {
  const nlohmann::json status = mount.Status();
  EXPECT_EQ(status.at("protected"), true) << status;
  EXPECT_EQ(status.at("adoptions"), 1);
  EXPECT_EQ(status.at("pages_healed"), 0);
  EXPECT_EQ(status.at("barriers_failed"), 0);
}

TEST_P(Server, TransactionsEndAsTheyShouldOnTheMountsAndOnTheNativeFiles) {
  Mount mount(data());
  cluster().Start();
  const Workload read_at_once(cluster(), "a");
  const Workload read_after_restart(cluster(), "b");
  const Workload read_natively(cluster(), "c");
  Burn(kXidsThatEvict);
  read_at_once.Verify(cluster());
  read_at_once.CommitPrepared(cluster());
  Restart();
  read_after_restart.Verify(cluster());
  read_after_restart.CommitPrepared(cluster());
  ExpectUneventful(mount);

  cluster().Stop();
  mount.Unmount();
  cluster().Start();
  read_natively.Verify(cluster());
  read_natively.CommitPrepared(cluster());
}

// Shows that the other tests are not blind.
TEST_P(Server, DamageToAnyOneSlruChangesTheAnswersUnlessClogfsHealsIt) {
  std::optional<Mount> mount(data());
  cluster().Start();
  ASSERT_TRUE(BecomesProtected(*mount));
  const Workload workload(cluster(), "a");
  rig::Connection session = cluster().Connect();
  const bool forgets_commit_times = !lab::RecoversCommitTimes(session);
  cluster().Stop();
  mount.reset();
  // Not zeros: old versions wait for ever for a multixact's offset to become something else.
  const Bytes damage(kPageBytes, '\1');

  for (const Slru slru : SlrusOf(version())) {
    if (slru == Slru::kCommitTs && forgets_commit_times) continue;
    rig::Cluster unprotected(cluster().postgres(), scratch_ / "unprotected");
    rig::RunOrThrow({{"cp", "-a", data(), unprotected.data()}});
    WriteAt(unprotected.data() / FirstFile(slru), 0, damage);
    unprotected.Configure({{"fsync", "off"}});
    EXPECT_FALSE(workload.HoldsOnceStarted(unprotected)) << Folder(slru);
    unprotected.Kill();
    remove_all(unprotected.data());
  }

  for (const Slru slru : SlrusOf(version())) {
    WriteAt(data() / FirstFile(slru), 0, damage);
  }
  mount.emplace(data());
  cluster().Start();
  workload.Verify(cluster());
  EXPECT_TRUE(
      Eventually([&] { return mount->Count("pages_healed") == SlrusOf(version()).size(); }));
  cluster().Stop();
}

TEST_P(Server, AKilledServerRecoversOnTheMountsAndOnTheNativeFiles) {
  Mount mount(data());
  cluster().Start();
  const Workload before_checkpoint(cluster(), "a");
  cluster().Connect().Query("checkpoint");
  const Workload after_checkpoint(cluster(), "b");
  rig::Connection unfinished = cluster().Connect();
  unfinished.Query("begin; insert into b_rows values (999)");
  Burn(kXidsThatEvict);
  cluster().Kill();

  cluster().Start();
  before_checkpoint.Verify(cluster());
  after_checkpoint.Verify(cluster());
  before_checkpoint.CommitPrepared(cluster());
  ExpectUneventful(mount);

  const Workload last(cluster(), "c");
  cluster().Kill();
  mount.Unmount();
  cluster().Start();
  last.Verify(cluster());
  last.CommitPrepared(cluster());
}

TEST_P(Server, ABusyServerCarriesOnThroughAnUnmount) {
  Mount mount(data());
  cluster().Start();
  const Workload before(cluster(), "a");
  std::atomic<int> rounds = 0;
  std::atomic<int> last_round = 1000;
  std::future<void> load = std::async(std::launch::async, [&] {
    rig::Connection session = cluster().Connect();
    for (; rounds < last_round; ++rounds) {
      BurnXids(session, 2000);
      if (rounds % 4 == 3) session.Query("checkpoint");
    }
  });
  EXPECT_TRUE(Eventually([&] { return rounds >= 10; }));
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  last_round = rounds + 10;
  load.get();
  EXPECT_TRUE(MountPoints().empty());
  EXPECT_FALSE(exists(Parts() / "valid"));
  const Workload after(cluster(), "b");

  Restart();
  before.Verify(cluster());
  after.Verify(cluster());
  EXPECT_EQ(cluster().Connect().Number("select count(*) from burnt"), 2000 * rounds);
  EXPECT_FALSE(Mentions(ReadFile(cluster().LogFile()), "PANIC"));
}

TEST_P(Server, SegmentsThatVacuumTruncatesGoToTheTrash) {
  SkipToXid(kXidsPerSegment - 1000);
  const Mount mount(data());
  cluster().Start();
  Burn(2000);
  rig::Connection session = cluster().Connect();
  session.Query("update pg_database set datallowconn = true");
  session.Query("checkpoint");
  ASSERT_EQ(NamesIn(Xact()), (std::vector<std::string>{"0000", "0001"}));
  const Bytes first_segment = ReadFile(Xact() / "0000");

  for (const char* database : {"template0", "template1", "postgres"}) {
    cluster().Connect(database).Query("vacuum freeze");
  }
  EXPECT_EQ(NamesIn(Xact()), std::vector<std::string>{"0001"});
  EXPECT_TRUE(Trashed(SlruPath(Slru::kXact, version()) + ".0000") == std::vector{first_segment});

  const Workload workload(cluster(), "a");
  Restart();
  workload.Verify(cluster());
  EXPECT_EQ(cluster().Connect().Number("select count(*) from burnt"), 2000);
  ExpectUneventful(mount);
  cluster().Stop();
  ASSERT_EQ(Clogfs({"unmount"}).exit_code, 0);
  const Mount again(data());
  EXPECT_EQ(NamesIn(Xact()), std::vector<std::string>{"0001"}) << "a removed segment came back";
}

TEST_P(Server, AStandbyOnClogfsFollowsSurvivesAKillAndIsPromoted) {
  const Mount mount(data());
  cluster().Start();
  const Workload in_backup(cluster(), "a");
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  EXPECT_FALSE(exists(standby.data() / State().lexically_relative(data())));
  const Mount standby_mount(standby.data());
  standby.Start();

  const Workload streamed(cluster(), "b");
  const Workload read_after_promotion(cluster(), "c");
  Burn(kXidsThatEvict);
  cluster().Connect().Query("checkpoint");
  ASSERT_TRUE(CatchesUp(standby, "first"));
  standby.Connect().Query("checkpoint");
  in_backup.Verify(standby);
  EXPECT_GT(standby_mount.Count("fsyncs_deferred"), 0U);

  standby.Kill();
  standby.Start();
  ASSERT_TRUE(CatchesUp(standby, "second"));
  streamed.Verify(standby);

  rig::RunOrThrow(standby.Tool("pg_ctl", {"promote", "-D", standby.data()}));
  ASSERT_TRUE(
      Eventually([&] { return standby.Connect().Value("select pg_is_in_recovery()") == "f"; }));
  read_after_promotion.Verify(standby);
  read_after_promotion.CommitPrepared(standby);
  ExpectUneventful(standby_mount);
  ExpectUneventful(mount);
  standby.Kill();
}

TEST_P(Server, AStandbyThatStopsWithNoRestartpointStartsAgainWithItsCopy) {
  cluster().Start();
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  const Mount mount(standby.data());
  for (const char* name : {"first", "second", "third"}) {
    standby.Start();
    ASSERT_TRUE(CatchesUp(standby, name));
    standby.Stop();
  }
  ExpectUneventful(mount);
}

// The first page of pg_commit_ts is in no WAL record, and a restart needs it from then on.
TEST_P(Server, AStandbySyncsItsFirstCommitTimePageBeforePgControlSaysThatItExists) {
  cluster().Configure({{"track_commit_timestamp", "off"}});
  cluster().Start();
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  const Mount mount(standby.data());
  standby.Start();
  cluster().Stop();
  ASSERT_TRUE(NamesIn(standby.data() / "pg_commit_ts").empty());
  const uint64_t synced_before = mount.Count("files_synced");

  cluster().Configure({{"track_commit_timestamp", "on"}});
  cluster().Start();
  ASSERT_TRUE(Eventually([&] {
    const auto control = ParseControlFile(ReadFile(standby.data() / kControlFilePath), version());
    return control && control->tracks_commit_ts;
  }));
  EXPECT_EQ(NamesIn(standby.data() / "pg_commit_ts").size(), 1U);
  EXPECT_GT(mount.Count("files_synced"), synced_before);
  standby.Kill();
}

TEST_P(Server, EvictionsCostNoBarrierAndACheckpointSyncsTheirFilesInOneBatch) {
  const Mount mount(data());
  cluster().Start();
  const Workload workload(cluster(), "a");
  ASSERT_TRUE(BecomesProtected(mount));
  const nlohmann::json at_start = mount.Status();
  EXPECT_EQ(at_start.at("mode"), "checkpoint");
  const auto growth = [&](const char* key) {
    return mount.Count(key) - uint64_t{at_start.at(key)};
  };

  Burn(100'000);  // Far enough into the fourth segment of commit timestamps to evict from it.
  const uint64_t evictions = growth("page_writes");
  EXPECT_GT(evictions, 50U);
  EXPECT_EQ(growth("fsyncs_received"), SyncsEvictions() ? evictions : 0);
  EXPECT_EQ(growth("fsyncs_deferred"), SyncsEvictions() ? evictions : 0);
  EXPECT_EQ(growth("barriers"), 0U);

  cluster().Connect().Query("checkpoint");
  // Four segments of commit timestamps, and one of each other SLRU.
  EXPECT_GE(growth("files_synced"), 7U);
  if (SyncsEvictions()) {
    // Which directories the server fsyncs as it goes depends on its release. Each is a barrier of
    // its own, the first of them after pg_xact. The one other fsync is that of pg_control.
    const uint64_t directories = growth("fsyncs_received") - growth("fsyncs_deferred") - 1;
    EXPECT_LE(directories, SlrusOf(version()).size());
    EXPECT_GE(growth("barriers"), directories);
    EXPECT_LE(growth("barriers"), directories + 1);
    EXPECT_GE(mount.Count("largest_barrier_files"), directories == 0 ? 7U : 5U);
  } else {
    // The directories' barriers leave nothing for the fsyncs of the seven files to do.
    EXPECT_GE(growth("fsyncs_deferred"), 7U);
    EXPECT_LE(growth("barriers"), SlrusOf(version()).size() + 1);
    EXPECT_GE(mount.Count("largest_barrier_files"), 5U);
  }
  cluster().Stop();
}

TEST_P(Server, AnotherProcessIsNeverDeferredEvenAsTheServersUser) {
  const VisibleMount mount(data(), {"--mode", "checkpoint"});
  cluster().Start();
  const nlohmann::json before = mount.Status();
  ASSERT_EQ(before.at("deferring"), true);
  rig::RunOrThrow({{"dd", "if=/dev/zero", "of=" + (Xact() / "0007").native(), "bs=8192", "count=1",
                    "conv=fsync"},
                   rig::ClusterUser()});
  EXPECT_EQ(mount.Count("fsyncs_deferred"), before.at("fsyncs_deferred"));
  EXPECT_GT(mount.Count("files_synced"), before.at("files_synced"));
  cluster().Stop();
}

TEST_P(Server, StrictModeDefersNothing) {
  const Mount mount(data(), {"--mode", "strict"});
  cluster().Start();
  Burn(kXidsThatEvict);
  cluster().Stop();
  EXPECT_GT(mount.Count("fsyncs_received"), 0U);
  EXPECT_EQ(mount.Count("fsyncs_deferred"), 0U);
}

CLOGFS_ON_EACH_VERSION(Server);

}  // namespace
}  // namespace clogfs::test
