// PostgreSQL's own tools, and tar, on a data directory that clogfs serves or has just served.
// docs/setup.md says what these find.

#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

class DataTools : public EachWayFixture {
 protected:
  rig::Cluster NewCluster(const std::string& name) {
    return {cluster().postgres(), scratch_ / name};
  }
  void Sql(const std::string& sql) { cluster().Connect().Query(sql); }

  // The old primary commits under IDs that the new one gives to other transactions. Were clogfs to
  // serve or restore its old pages after the rewind, the answers would be wrong.
  void DivergeAndRewind(const std::function<void()>& stop) {
    cluster().Configure({{"wal_log_hints", "on"}, {"wal_keep_size", "1GB"}});
    Start(cluster());
    rig::Cluster promoted = NewCluster("promoted");
    promoted.InitializeAsStandbyOf(cluster());
    promoted.Start();
    ASSERT_TRUE(Succeeds(promoted.Tool("pg_ctl", {"promote", "-D", promoted.data()})));
    rig::Connection session = cluster().Connect();
    BurnXids(session, 2000);
    const Workload workload(promoted, "a");
    promoted.Connect().Query("checkpoint");

    stop();
    const std::string source = "host=" + promoted.data().parent_path().native();
    ASSERT_TRUE(
        Succeeds(cluster().Tool("pg_rewind", {"-R", "-D", data(), "--source-server", source})));
    Start(cluster());
    workload.Verify(cluster());
    EXPECT_EQ(cluster().Connect().Value("select to_regclass('burnt')"), "");
  }
};

TEST_P(DataTools, ABaseBackupVerifiesHoldsNoStateAndRuns) {
  Start(cluster());
  const Workload workload(cluster(), "a");
  const rig::Cluster restored = NewCluster("restored");
  ASSERT_TRUE(Succeeds(cluster().Tool("pg_basebackup", {"-D", restored.data(), "-c", "fast"})));
  EXPECT_TRUE(Succeeds(cluster().Tool("pg_verifybackup", {restored.data()})));
  EXPECT_FALSE(Mentions(testing::PrintToString(NamesIn(restored.data() / "global")), "clogfs"));
  EXPECT_TRUE(ServedByClogfs(data()));
  Start(restored);
  workload.Verify(restored);
}

TEST_P(DataTools, RewindWorksAtOnceAfterAStop) {
  DivergeAndRewind([&] { StopServer(data()); });
}

TEST_P(DataTools, RewindWorksAtOnceAfterACrashWhichItMustFirstRecoverFrom) {
  // That recovery makes the daemon adopt, and with a large log it is still at it afterwards.
  if (Standing()) Clogfs({"mount", "--log-mib=400"});
  DivergeAndRewind([&] { StopServer(data(), SIGQUIT); });
}

TEST_P(DataTools, RewindWorksWhereNoServerHasRunSinceTheMount) {
  DivergeAndRewind([&] {
    StopServer(data());
    Clogfs({"unmount"});
    remove_all(State());  // So that the daemon is busy filling a new catalog.
    const Words mount = Standing() ? Words{"clogfs", "mount", "-D", data()}
                                   : Words{"clogfs", "run", "-D", data(), "--", "true"};
    ASSERT_TRUE(Succeeds({mount}));
  });
}

TEST_P(DataTools, ChecksumsCanBeSwitchedAndChecked) {
  Start(cluster());
  const Workload workload(cluster(), "a");
  const bool were_on = cluster().Connect().Value("show data_checksums") == "on";
  StopServer(data());
  if (were_on) {
    EXPECT_TRUE(Succeeds(cluster().Tool("pg_checksums", {"--disable", data()})));
  }
  EXPECT_TRUE(Succeeds(cluster().Tool("pg_checksums", {"--enable", data()})));
  EXPECT_TRUE(Succeeds(cluster().Tool("pg_checksums", {"--check", data()})));
  Start(cluster());
  EXPECT_EQ(cluster().Connect().Value("show data_checksums"), "on");
  workload.Verify(cluster());
}

TEST_P(DataTools, ResetwalTakesEffect) {
  Start(cluster());
  const Workload workload(cluster(), "a");
  StopServer(data());
  ASSERT_TRUE(Succeeds(cluster().Tool("pg_resetwal", {"--next-oid=500000", data()})));
  Start(cluster());
  EXPECT_GE(cluster().Connect().Number("select lo_create(0)"), 500'000);
  workload.Verify(cluster());
}

TEST_P(DataTools, TarWithOneFileSystemMakesAWholeBackup) {
  Start(cluster());
  const Workload workload(cluster(), "a");
  Sql("checkpoint");  // The server is idle, so the copy is like one after a crash.
  const auto copy_holds = [&](const std::string& name, const std::string& option) {
    const Path archive = scratch_ / (name + ".tar");
    const Outcome tar = rig::Run({{"tar", "-cf", archive, "-C", data(), option,
                                   "--exclude=pgsql_tmp*", "--exclude=postmaster.pid", "."}});
    EXPECT_LE(tar.exit_code, 1) << tar.err;  // 1 if a file changed meanwhile.
    EXPECT_FALSE(Mentions(tar.err, "pg_xact"));
    rig::Cluster copy = NewCluster(name);
    rig::MakeClusterFolder(copy.data());
    rig::RunOrThrow({{"tar", "-xf", archive, "-C", copy.data()}});
    const bool complete = exists(copy.data() / "pg_xact/0000");
    EXPECT_EQ(workload.HoldsOnceStarted(copy), complete) << copy.LogTail();
    return complete;
  };
  EXPECT_TRUE(copy_holds("one", "--one-file-system"));
}

CLOGFS_EACH_WAY(DataTools);

// The one of TestBindirs that has this version, or else a folder that does not exist.
std::string BindirOf(PostgresVersion version) {
  for (const std::string& bindir : TestBindirs()) {
    if (exists(Path(bindir) / "postgres") && rig::Installation::Find(bindir).version == version)
      return bindir;
  }
  return "/PostgreSQL " + version.Name() + " in CLOGFS_TEST_BINDIRS";
}

class OldResetwal : public EachWayFixture {
 protected:
  std::string Bindir() const override { return BindirOf(kPostgres95); }
};

TEST_P(OldResetwal, ItReplacesPgControlAndSoStopsHarmlesslyAtTheGate) {
  Start(cluster());
  const Workload workload(cluster(), "a");
  StopServer(data());
  const rig::Launch reset = cluster().Tool("pg_resetxlog", {"-o", "500000", data()});
  if (Standing()) {
    EXPECT_TRUE(FailsSaying(reset, "File exists"));
    Start(cluster());
    StopServer(data());
    Clogfs({"unmount"});
  }
  ASSERT_TRUE(Succeeds(reset));
  Start(cluster());
  EXPECT_GE(cluster().Connect().Number("select lo_create(0)"), 500'000);
  workload.Verify(cluster());
}

CLOGFS_EACH_WAY(OldResetwal);

class Upgrade : public EachWayFixture {
 protected:
  std::string Bindir() const override { return BindirOf(kPostgres13); }

  void SetUp() override {
    if (!exists(Path(BindirOf(kPostgres18))))
      return CannotRun("PostgreSQL 18 is not among the test's");
    EachWayFixture::SetUp();
    if (!system_) return;
    Start(cluster());
    rig::Connection session = cluster().Connect();
    session.Query("create table kept (n int)");
    session.Query("insert into kept values (1)");
    session.Query("begin; insert into kept values (2); rollback");
    session.Query("insert into kept values (4)");
    MakeNewCluster();
    StopServer(data());
  }

  void MakeNewCluster() {
    remove_all(scratch_ / "new");
    new_.emplace(rig::Installation::Find(BindirOf(kPostgres18)), scratch_ / "new");
    new_->Initialize({"--no-data-checksums"});
  }

  rig::Launch PgUpgrade(const std::string& method) {
    rig::Launch upgrade = new_->Tool(
        "pg_upgrade", {method, "--no-sync", "-b", Bindir(), "-d", data(), "-D", new_->data()});
    upgrade.directory = scratch_ / "new";
    return upgrade;
  }

  void ExpectTheRowsIn(const rig::Cluster& upgraded) {
    Start(upgraded);
    EXPECT_EQ(upgraded.Connect().Number("select sum(n) from kept"), 5);
  }

  std::optional<rig::Cluster> new_;
};

TEST_P(Upgrade, CopyingWorksWhateverIsMountedOnTheOldCluster) {
  ASSERT_TRUE(Succeeds(PgUpgrade("--copy")));
  ExpectTheRowsIn(*new_);
  ExpectTheRowsIn(cluster());
}

TEST_P(Upgrade, LinkingWorksOrAfterAMountHarmsNothing) {
  if (Standing()) {
    EXPECT_TRUE(FailsSaying(PgUpgrade("--link"), "could not rename file"));
    Start(cluster());
    StopServer(data());
    Clogfs({"unmount"});
    MakeNewCluster();
  }
  if (GetParam() == Way::kEnable) {
    served_.insert(new_->data());
    rig::RunOrThrow({{"clogfs", "enable", "-D", new_->data()}});
  }
  if (Standing()) {
    Mount over_the_new_cluster(new_->data());
    EXPECT_TRUE(FailsSaying(PgUpgrade("--link"), "could not create hard link"));
    over_the_new_cluster.Unmount();
  }
  ASSERT_TRUE(Succeeds(PgUpgrade("--link")));
  ExpectTheRowsIn(*new_);
}

CLOGFS_EACH_WAY(Upgrade);

}  // namespace
}  // namespace clogfs::test
