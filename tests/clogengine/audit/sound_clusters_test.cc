// The catalogs and the tables' files of a sound cluster can differ in many ways. None is an error.

#include <future>

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

class SoundClusters : public Covering {
 protected:
  static constexpr std::array kTables = {"dropped", "truncated", "rewritten", "clustered",
                                         "frozen",  "shrunk",    "spared"};

  void MakeEveryKindOfRelation() {
    Sql("create table empty (t text); create sequence numbers; select nextval('numbers');"
        "create type pair as (a int, b int); create view plain_view as select 1 n;"
        "create materialized view filled as select 1 n;"
        "create materialized view unfilled as select 1 n with no data;"
        "create unlogged table unlogged (n int primary key, t text);"
        "alter table unlogged alter t set storage external;"
        "insert into unlogged values (1, repeat('x', 5000));"
        "create table indexed as select n, array[n] a, point(n, n) p from generate_series(1, 50) n;"
        "create index on indexed (n); create index on indexed using hash (n);"
        "create index on indexed using gin (a); create index on indexed using gist (p);"
        "create index on indexed using spgist (p); create index on indexed using brin (n);"
        "create foreign data wrapper nowhere; create server nobody foreign data wrapper nowhere;"
        "create foreign table far (n int) server nobody");
    if (version() < kPostgres11) return;
    Sql("create table parted (n int primary key) partition by list (n);"
        "create table part_1 partition of parted for values in (1);"
        "create table part_2 partition of parted for values in (2);"
        "insert into parted values (1); update parted set n = 2");
  }

  void MakeTablesToChange() {
    for (const char* table : kTables) {
      Sql(
          fmt::format("create table {0} (n int primary key, t text);"
                      "insert into {0} select generate_series(1, 500)",
                      table));
    }
  }

  // None of these takes a checkpoint.
  void ChangeTheTables() {
    for (const char* statement :
         {"create table created as select generate_series(1, 500) n", "drop table dropped",
          "truncate truncated", "alter table rewritten alter n type bigint",
          "cluster clustered using clustered_pkey", "vacuum freeze frozen", "delete from shrunk",
          "vacuum shrunk", "begin; drop table spared; rollback",
          "begin; create table never as select 1 n; rollback", "refresh materialized view filled",
          "vacuum full pg_class", "vacuum full pg_database", "truncate unlogged",
          "select txid_current()"}) {
      Sql(statement);
    }
  }

  // It has a temporary table, and is in the middle of making and dropping others.
  rig::Connection BeginMoreChanges() {
    rig::Connection session = cluster().Connect();
    session.Query("create temporary table passing as select generate_series(1, 5000) n");
    session.Query(
        "begin; create table unborn as select generate_series(1, 5000) n; drop table empty");
    return session;
  }

  void ExpectToRecoverWithNoAlarm() {
    ExpectNoAlarm("after the crash");
    EXPECT_EQ(At(Report({"repair"}, 0), "/steps"), json::array());
    cluster().Start();
    ExpectNoAlarm("after recovery");
    cluster().Stop();
    ExpectNoAlarm("after a clean stop");
    EXPECT_EQ(At(Report({"check", "--deep"}, 0), "/findings"), json::array());
  }
};

class SoundClustersOnce : public SoundClusters {};

CLOGFS_ON_EACH_VERSION(SoundClusters);
CLOGFS_ON_ONE_VERSION(SoundClustersOnce);

TEST_P(SoundClusters, ACrashThatLeavesTheCatalogsBehindTheFilesRaisesNoAlarm) {
  cluster().Configure({{"shared_buffers", "32MB"}});
  cluster().Start();
  MakeEveryKindOfRelation();
  MakeTablesToChange();
  Sql("checkpoint");
  ChangeTheTables();
  const rig::Connection session = BeginMoreChanges();
  ExpectNoAlarm("under the server");
  cluster().Kill();
  ExpectToRecoverWithNoAlarm();
}

TEST_P(SoundClusters, APowerCutThatLeavesTheCatalogsAheadOfTheFilesRaisesNoAlarm) {
  cluster().KeepWal();
  cluster().Start();
  MakeEveryKindOfRelation();
  MakeTablesToChange();
  Sql("checkpoint");
  const Bytes control = ReadFile(Control());
  const Path frozen = data() / FileOf("frozen");
  const Bytes unfrozen = ReadFile(frozen);
  ChangeTheTables();
  const Names new_files = {FileOf("created"), FileOf("rewritten")};
  const rig::Connection session = BeginMoreChanges();
  Sql("checkpoint");
  cluster().Kill();
  // As if the cut had come in that checkpoint, before these were synced.
  WriteFile(Control(), control);
  WriteFile(frozen, unfrozen);
  for (const std::string& file : new_files) remove(data() / file);

  ExpectToRecoverWithNoAlarm();
  EXPECT_EQ(Answer("select count(*) from created join rewritten using (n) join frozen using (n)"),
            "500");
}

TEST_P(SoundClusters, DatabasesAndTablespacesThatComeAndGoJustBeforeACrashRaiseNoAlarm) {
  cluster().Start();
  MakeTablespace();
  Sql("create database dropped");
  Sql("create table moved tablespace s as select 1 n");
  Sql("checkpoint");
  Sql("drop database dropped");
  ExpectNoAlarm("once the database is dropped");
  cluster().Kill();
  ExpectNoAlarm("after a crash with the database dropped");
  cluster().Start();
  Sql("alter table moved set tablespace pg_default");
  Sql("drop tablespace s");
  cluster().Kill();
  ExpectNoAlarm("after a crash with the tablespace dropped");
  cluster().Start();
  Sql("create database created");
  cluster().Connect("created").Query("create table t as select 1 n");
  cluster().Kill();
  ExpectToRecoverWithNoAlarm();
}

TEST_P(SoundClustersOnce, AFileThatACrashLeftBehindRaisesNoAlarmHoweverOldItsRows) {
  FastForward(kXidsPerSegment - 500);
  cluster().Start();
  rig::Connection session = cluster().Connect();
  const std::string orphan = session.Value(
      "begin; create table t as select generate_series(1, 100) n; select "
      "pg_relation_filepath('t')");
  Sql("checkpoint");
  cluster().Kill();
  cluster().Start();
  Burn(1000);
  Freeze();
  cluster().Stop();
  ASSERT_GT(file_size(data() / orphan), 0U);
  ASSERT_FALSE(exists(XactSegment()));
  ExpectNoAlarm("with its segment removed by VACUUM");
  Report({"repair"}, 0);
}

TEST_P(SoundClustersOnce, APageThatACrashedTransactionLeftBlankRaisesNoAlarmWhileTheWalHasIt) {
  cluster().KeepWal();
  cluster().Start();
  Burn(1);
  rig::Connection session = cluster().Connect();
  session.Query("begin; " + Subtransactions(2 * kXidsPerPage));
  Sql("checkpoint");
  ExpectNoAlarm("while it is open");
  cluster().Kill();
  ExpectNoAlarm("after the crash");
  cluster().Start();
  cluster().Stop();
  ExpectNoAlarm("after a clean stop");
}

TEST_P(SoundClustersOnce, ABackupAndAStandbyRaiseNoAlarm) {
  cluster().KeepWal();
  cluster().Start();
  MakeEveryKindOfRelation();
  MakeTablesToChange();
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  ExpectNoAlarm("before the standby starts", standby.data());
  standby.Start();
  ExpectNoAlarm("under the standby, which has no file of the unlogged table", standby.data());
  ChangeTheTables();
  const rig::Connection session = BeginMoreChanges();
  CommitHintedRows("last");
  ASSERT_TRUE(Eventually(
      [&] { return standby.Connect().Number("select count(to_regclass('last'))") == 1; }));
  ExpectNoAlarm("under the standby", standby.data());
  standby.Kill();
  ExpectNoAlarm("after the standby's crash", standby.data());
  standby.Start();
  standby.Stop();
  ExpectNoAlarm("after the standby's clean stop", standby.data());
  ExpectNoAlarm("in a backup", Backup("backup"));
}

TEST_P(SoundClustersOnce, AServerThatIsBusyWithDdlRaisesNoAlarm) {
  cluster().Start();
  MakeEveryKindOfRelation();
  std::future<void> load = std::async(std::launch::async, [&] {
    for (int round = 0; round < 6; ++round) {
      MakeTablesToChange();
      if (round % 2 == 0) Sql("checkpoint");
      ChangeTheTables();
      Sql("drop table created, truncated, rewritten, clustered, frozen, shrunk, spared");
      Sql(round % 2 == 0 ? "create database passing" : "drop database passing");
    }
  });
  do {
    ExpectNoAlarm("under the load");
  } while (load.wait_for(std::chrono::seconds(0)) != std::future_status::ready && !HasFailure());
  load.get();
}

}  // namespace
}  // namespace clogfs::test
