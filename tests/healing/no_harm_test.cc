// Each test has clogfs record a cluster, and then changes that cluster in a way that is meant. The
// old state is still there at the next mount, and must undo none of it.

#include <fcntl.h>
#include <fmt/core.h>

#include "clogengine/pg/control_file.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

// More than the server's buffers hold of commit timestamps.
constexpr int kXidsThatEvict = 20'000;

class NoHarm : public VersionFixture {
 protected:
  // Runs the server under clogfs, and leaves it stopped and unmounted.
  void RunProtected(rig::Cluster& server, const std::function<void()>& work) {
    Mount mount(server.data());
    server.Start();
    work();
    EXPECT_TRUE(BecomesProtected(mount));
    server.Stop();
    mount.Unmount();
    recorded_ = Segments(server);
  }

  // Mounts, starts the server, and lets the scrubber go over everything.
  void ExpectNothingRolledBack(rig::Cluster& server) {
    const Listing found = Segments(server);
    EXPECT_NE(found, recorded_) << "there is nothing that could be rolled back";
    EXPECT_TRUE(exists(server.data() / Parts().lexically_relative(data()) / "valid"));
    mount_.emplace(server.data());
    EXPECT_EQ(Differences(found, Segments(server)), "");
    server.Start();
    EXPECT_TRUE(Eventually([&] { return mount_->Count("scrub_passes") > 0; }));
    EXPECT_EQ(mount_->Count("pages_healed"), 0U);
    EXPECT_EQ(mount_->Count("adoptions"), 1U);
  }

  // As a restore does that knows nothing of clogfs, and removes only PostgreSQL's files.
  void KeepingTheState(const std::function<void()>& restore) {
    rename(State(), scratch_ / "state");
    restore();
    remove_all(State());
    rename(scratch_ / "state", State());
  }

  void ReplaceDataWith(const Path& copy) {
    KeepingTheState([&] {
      rename(data(), scratch_ / "replaced");
      rename(copy, data());
    });
  }

  Listing Segments(const rig::Cluster& server) const {
    Listing all;
    for (const Slru slru : SlrusOf(version())) {
      const std::string folder = SlruPath(slru, version());
      for (const auto& [name, digest] : ListTree(server.data() / folder)) {
        all[fmt::format("{}/{}", folder, name)] = digest;
      }
    }
    return all;
  }

  void Sql(const std::string& sql) { cluster().Connect().Query(sql); }

  void TearDown() override {
    if (!IsSkipped()) cluster().Kill();
    mount_.reset();
    VersionFixture::TearDown();
  }

  Listing recorded_;
  std::optional<Mount> mount_;
};

bool Promoted(const rig::Cluster& server) {
  return Eventually([&] { return server.Connect().Value("select pg_is_in_recovery()") == "f"; });
}

bool CatchesUp(const rig::Cluster& standby, const rig::Cluster& primary, const std::string& mark) {
  primary.Connect().Query("create table " + mark + " ()");
  const std::string sql = "select count(*) from pg_class where relname = '" + mark + "'";
  return Eventually([&] { return standby.Connect().Number(sql) == 1; });
}

TEST_P(NoHarm, AfterAPrimaryRanWithoutClogfs) {
  RunProtected(cluster(), [] {});
  cluster().Start();
  const Workload workload(cluster(), "a");
  cluster().Stop();

  ExpectNothingRolledBack(cluster());
  workload.Verify(cluster());
}

// It takes no restartpoint, so pg_control ends with the state and the checkpoint that it began
// with.
TEST_P(NoHarm, AfterAStandbyRanWithoutClogfs) {
  cluster().Start();
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  RunProtected(standby, [&] { EXPECT_TRUE(CatchesUp(standby, cluster(), "first")); });
  const auto checkpoint = [&] {
    return ParseControlFile(ReadFile(standby.data() / "global/pg_control"), version())->checkpoint;
  };
  const auto checkpoint_before = checkpoint();

  standby.Start();
  const Workload workload(cluster(), "a");
  rig::Connection session = cluster().Connect();
  BurnXids(session, kXidsThatEvict);
  ASSERT_TRUE(CatchesUp(standby, cluster(), "second"));
  standby.Stop();
  EXPECT_EQ(checkpoint(), checkpoint_before);

  ExpectNothingRolledBack(standby);
  ASSERT_TRUE(CatchesUp(standby, cluster(), "third"));
  workload.Verify(standby);
  standby.Kill();
  mount_.reset();
}

TEST_P(NoHarm, AfterASingleUserSessionWithoutClogfs) {
  RunProtected(cluster(), [&] { Sql("create table t (n int)"); });
  WriteFile(scratch_ / "script", "insert into t values (1)\n");
  const Descriptor script = OpenFile(scratch_ / "script", O_RDONLY);
  const Descriptor log = OpenFile(scratch_ / "log", O_WRONLY | O_CREAT);
  rig::Process session(cluster().Tool("postgres", {"--single", "-D", data(), "postgres"}),
                       log.get(), log.get(), script.get());
  ASSERT_EQ(session.Wait(), 0) << ReadFile(scratch_ / "log");

  ExpectNothingRolledBack(cluster());
  EXPECT_EQ(cluster().Connect().Number("select count(*) from t"), 1);
}

// The state knows of a commit that comes after the target.
TEST_P(NoHarm, AfterAPointInTimeRestore) {
  const Path backup = scratch_ / "home/backup";
  cluster().KeepWal();
  RunProtected(cluster(), [&] {
    Sql("create table t (n int)");
    rig::Connection straddling = cluster().Connect();
    straddling.Query("begin; insert into t values (1)");
    rig::RunOrThrow(cluster().Tool("pg_basebackup", {"-D", backup, "-X", "stream", "-c", "fast"}));
    Sql("insert into t values (2)");
    Sql("select pg_create_restore_point('target')");
    straddling.Query("commit");
  });
  ReplaceDataWith(backup);
  const Path archive = scratch_ / "replaced" / cluster().WalFolder().filename();
  cluster().ConfigureRecovery({{"restore_command", fmt::format("cp '{}/%f' %p", archive.native())},
                               {"recovery_target_name", "target"},
                               {"recovery_target_action", "promote"}});

  ExpectNothingRolledBack(cluster());
  ASSERT_TRUE(Promoted(cluster()));
  EXPECT_EQ(cluster().Connect().Query("select n from t"), std::vector<rig::Row>{{"2"}});
}

// Both sides use the same transaction IDs after they part, with other outcomes.
TEST_P(NoHarm, AfterPgRewind) {
  cluster().Configure({{"wal_log_hints", "on"}});
  cluster().KeepWal();
  rig::Cluster successor(cluster().postgres(), scratch_ / "successor");
  RunProtected(cluster(), [&] {
    successor.InitializeAsStandbyOf(cluster());
    successor.Start();
    ASSERT_TRUE(CatchesUp(successor, cluster(), "first"));
    rig::RunOrThrow(successor.Tool("pg_ctl", {"promote", "-D", successor.data()}));
    ASSERT_TRUE(Promoted(successor));
    rig::Connection session = cluster().Connect();
    BurnXids(session, 200);
  });
  const Workload workload(successor, "a");
  successor.Connect().Query("checkpoint");
  KeepingTheState([&] {
    rig::RunOrThrow(successor.Tool("pg_rewind", {"-D", data(), "--source-server=dbname=postgres"}));
  });
  cluster().Follow(successor);

  ExpectNothingRolledBack(cluster());
  ASSERT_TRUE(CatchesUp(cluster(), successor, "second"));
  workload.Verify(cluster());
}

// A rescue by hand: a transaction is marked aborted, and the WAL is reset.
TEST_P(NoHarm, AfterPgResetwal) {
  int64_t xid = 0;
  RunProtected(cluster(), [&] {
    Sql("create table t (n int)");
    xid = cluster().Connect().Number("insert into t values (1) returning xmin");
  });
  const char byte = ReadFile(Xact() / "0000").at(xid / 4);
  WriteAt(Xact() / "0000", xid / 4, Bytes(1, static_cast<char>(byte ^ 3 << xid % 4 * 2)));
  rig::RunOrThrow(cluster().Tool("pg_resetwal", {data()}));

  ExpectNothingRolledBack(cluster());
  EXPECT_EQ(cluster().Connect().Number("select count(*) from t"), 0);
}

// The state knows that a transaction committed, which in the snapshot is only prepared.
TEST_P(NoHarm, AfterASnapshotIsRestored) {
  std::optional<Workload> workload;
  RunProtected(cluster(), [&] { workload.emplace(cluster(), "a"); });
  rig::RunOrThrow({{"cp", "-a", data(), scratch_ / "snapshot"}});
  RunProtected(cluster(), [&] { workload->CommitPrepared(cluster()); });
  ReplaceDataWith(scratch_ / "snapshot");

  ExpectNothingRolledBack(cluster());
  workload->Verify(cluster());
  workload->CommitPrepared(cluster());
}

CLOGFS_ON_EACH_VERSION(NoHarm);

}  // namespace
}  // namespace clogfs::test
