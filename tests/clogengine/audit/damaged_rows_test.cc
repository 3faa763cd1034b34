// Rows that name what they cannot, on which check --deep and impact must agree.

#include "clogengine/base/encoding.h"
#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

class DamagedRows : public Covering {
 protected:
  // Returns the table as impact has it.
  json ExpectBothToFind(int rows, const std::string& file, const Path& folder = {},
                        const std::string& name = "t") {
    const json report = Report({"check", "--deep"}, 1, folder);
    json table = TableIn(Report({"impact"}, 1, folder), name);
    EXPECT_EQ(At(table, "/damaged_rows"), rows);
    EXPECT_TRUE(Finds(report, "error rows", file));
    EXPECT_EQ(At(TableIn(report, name), "/damaged_rows"), rows);
    EXPECT_EQ(At(TableIn(report, name), "/damaged_ctids"), At(table, "/damaged_ctids"));
    return table;
  }

  void FreezeEveryDatabase() {
    Sql("update pg_database set datallowconn = true");
    Freeze();
  }

  // Leaves a row of "t" whose xmax is a multixact with an update.
  void UpdateUnderALock() {
    rig::Connection locker = cluster().Connect();
    locker.Query("begin; select * from t where n = 1 for key share");
    Sql("update t set n = 0 where n = 1");
    locker.Query("commit");
  }

  // As from two snapshots. Returns the table's file.
  std::string Commit100RowsBeyondTheWal(const std::string& then) {
    std::string file = StartWithAnEmptyTable();
    cluster().Stop();
    rig::Cluster older(cluster().postgres(), scratch_ / "older");
    older.InitializeAsCopyOf(cluster());
    cluster().Start();
    Commit100Rows();
    Sql(then);
    cluster().Stop();
    remove_all(cluster().WalFolder());
    rename(older.WalFolder(), cluster().WalFolder());
    rename(older.data() / "global/pg_control", Control());
    return file;
  }

  Bytes Checkpointed(const std::string& file) {
    Sql("checkpoint");
    return ReadFile(data() / file);
  }

  // The table has so many pages that VACUUM may skip them by its map.
  void ExpectAFileFromBeforeAFreezeToBeCured(bool of_every_database) {
    const std::string table = R"("it's ""old""")";
    cluster().Start();
    Sql("create table " + table + " as select generate_series(1, 10000) n");
    Sql("select count(*) from " + table);
    const std::string file = FileOf(R"("it''s ""old""")");
    const Bytes old_file = Checkpointed(file);
    Burn(10);
    of_every_database ? FreezeEveryDatabase() : Sql("vacuum freeze " + table);
    cluster().Stop();
    WriteFile(data() / file, old_file);

    const json calls = At(ExpectBothToFind(10000, file, {}, "it's \"old\""), "/vacuum_calls");
    const std::string vacuum =
        (version() < kPostgres96 ? "vacuum freeze " : "vacuum (freeze, disable_page_skipping) ") +
        table;
    cluster().Start();
    // Not every older release looks.
    if (version() >= kPostgres11) {
      EXPECT_TRUE(Mentions(ErrorOf(vacuum), "from before relfrozenxid"));
    }
    ASSERT_FALSE(calls.empty());
    rig::Connection session = cluster().Connect();
    for (const json& call : calls) session.Query(call);
    session.Query("vacuum freeze " + table);
    cluster().Stop();
    ExpectNoAlarm("after the cure");
    cluster().Start();
    Sql(vacuum);
    EXPECT_EQ(Value("select count(*) from " + table), "10000");
  }
};

class DamagedRowsOnce : public DamagedRows {};

CLOGFS_ON_EACH_VERSION(DamagedRows);
CLOGFS_ON_ONE_VERSION(DamagedRowsOnce);

TEST_P(DamagedRowsOnce, RowsThatAreNewerThanTheWalAreAnErrorThatNoSqlMends) {
  const json table = ExpectBothToFind(100, Commit100RowsBeyondTheWal("select"));
  Report({"repair"}, 1);
  EXPECT_EQ(Answer(kCountRows), "0");
  EXPECT_EQ(At(table, "/vacuum_calls"), json::array());
  EXPECT_EQ(At(table, "/kill_call"), json());
}

TEST_P(DamagedRows, AFrozenTableThatIsNewerThanTheWalIsAnError) {
  Commit100RowsBeyondTheWal("vacuum freeze t");
  EXPECT_TRUE(Finds(Report({"check", "--deep"}, 1), "error outdated"));
  Report({"impact"}, 1);
  Report({"repair"}, 1);
}

TEST_P(DamagedRowsOnce, RowsThatTheNewClusterWroteAfterAnUpgradeWithLinksAreAnErrorInTheOld) {
  const std::string file = StartWithAnEmptyTable();
  cluster().Stop();
  rig::Cluster upgraded(cluster().postgres(), scratch_ / "new");
  upgraded.Initialize();
  upgraded.Configure({{"autovacuum", "off"}, {"fsync", "off"}});
  const std::string bin = cluster().postgres().bindir;
  rig::Launch upgrade = upgraded.Tool(
      "pg_upgrade", {"--link", "-b", bin, "-B", bin, "-d", data(), "-D", upgraded.data()});
  upgrade.directory = scratch_ / "new";
  upgrade.environment = {std::string("PGUSER=") + rig::kSuperuser};
  rig::RunOrThrow(upgrade);
  upgraded.Start();
  upgraded.Connect().Query(kInsert100);
  upgraded.Stop();
  rename(data() / "global/pg_control.old", Control());

  EXPECT_EQ(Answer(kCountRows), "0");
  ExpectBothToFind(100, file);
}

TEST_P(DamagedRowsOnce, ARowOfTheFarFutureIsAnErrorUnderAServerInABackupAndAfterACrash) {
  DisableDataChecksums();
  const std::string file = StartWithAnEmptyTable();
  Commit100Rows();
  cluster().Stop();
  const size_t first_row = GetAt<uint16_t>(ReadFile(data() / file), 24) & 0x7FFF;
  WriteAt(data() / file, first_row, Bytes("\0\0\0\x30", 4));
  cluster().Start();
  ExpectBothToFind(1, file);
  ExpectBothToFind(1, file, Backup("backup"));
  CommitHintedRows("later");
  cluster().Kill();
  ExpectBothToFind(1, file);
}

TEST_P(DamagedRowsOnce, ARowThatNamesAFutureMultixactIsAnError) {
  const std::string file = StartWithAnEmptyTable();
  Commit100Rows();
  cluster().Stop();
  rig::Cluster later(cluster().postgres(), scratch_ / "later");
  later.InitializeAsCopyOf(cluster());
  later.Start();
  later.Connect().Query(
      "begin; select * from t where n = 1 for share; savepoint s;"
      "select * from t where n = 1 for update; commit");
  later.Stop();
  WriteFile(data() / file, ReadFile(later.data() / file));

  EXPECT_EQ(At(ExpectBothToFind(1, file), "/vacuum_calls"), json::array());
  cluster().Start();
  EXPECT_TRUE(Mentions(ErrorOf("update t set n = 0"), "has not been created yet"));
}

TEST_P(DamagedRowsOnce, ARowThatNamesATruncatedMultixactIsAnError) {
  const std::string file = StartWithAnEmptyTable();
  Commit100Rows();
  UpdateUnderALock();
  const Bytes old_file = Checkpointed(file);
  FreezeEveryDatabase();
  cluster().Stop();
  WriteFile(data() / file, old_file);

  EXPECT_TRUE(Finds(Report({"check", "--deep"}, 1), "error rows", file));
  Report({"impact"}, 1);
  cluster().Start();
  EXPECT_TRUE(Mentions(ErrorOf(kCountRows), "no longer exist"));
}

TEST_P(DamagedRowsOnce, RowsWhoseSegmentVacuumRemovedAreAnErrorThatVacuumCannotCure) {
  FastForward(kXidsPerSegment - 500);
  const std::string file = StartWithAnEmptyTable();
  const std::string xid = Commit100Rows();
  const Bytes old_file = Checkpointed(file);
  Burn(1000);
  Freeze();
  cluster().Stop();
  ASSERT_FALSE(exists(XactSegment()));
  WriteFile(data() / file, old_file);

  EXPECT_EQ(At(ExpectBothToFind(100, file), "/vacuum_calls"), json::array());
  EXPECT_TRUE(Mentions(Told({"impact"}, 1), "--xid " + xid));
  cluster().Start();
  EXPECT_TRUE(Mentions(ErrorOf(kCountRows), "status of transaction"));
}

TEST_P(DamagedRows, RowsFromBeforeTheirTableWasFrozenGetCallsThatCureThem) {
  ExpectAFileFromBeforeAFreezeToBeCured(false);
}

TEST_P(DamagedRowsOnce, RowsFromBeforeEveryDatabaseWasFrozenGetCallsThatCureThem) {
  ExpectAFileFromBeforeAFreezeToBeCured(true);
}

TEST_P(DamagedRowsOnce, ImpactCountsHintedRowsThatOnlyVacuumWouldLookUp) {
  FastForward(kXidsPerSegment - 500);
  cluster().Start();
  Sql("create table unread (n int); create table burnt (n int)");
  StartWithAnEmptyTable();
  Commit100Rows();
  Sql(kCountRows);
  Sql("insert into unread select generate_series(1, 7)");
  Burn(1000);
  cluster().Stop();
  EXPECT_EQ(At(Report({"impact"}, 0), "/vacuum_rows"), 0);
  remove(XactSegment());

  const json report = Report({"impact"}, 1);
  cluster().Start();
  EXPECT_EQ(Value(kCountRows), "100");
  // Older releases trust the hint.
  if (version() >= kPostgres13) {
    EXPECT_TRUE(Mentions(ErrorOf("vacuum freeze t"), "status of transaction"));
  }
  EXPECT_EQ(At(TableIn(report, "t"), "/vacuum_rows"), 100);
  EXPECT_EQ(At(TableIn(report, "t"), "/rows"), 0);
  EXPECT_EQ(At(TableIn(report, "unread"), "/vacuum_rows"), 0);
  EXPECT_EQ(At(TableIn(report, "unread"), "/rows"), 7);
  EXPECT_GE(At(report, "/vacuum_rows"), 100);
}

// A copy stands in for the turn of XIDs before: there, the same XID committed.
TEST_P(DamagedRowsOnce, AHintInAFileThatNoCatalogListsProvesNoCommit) {
  const std::string file = StartWithAnEmptyTable();
  cluster().Stop();
  rig::Cluster earlier(cluster().postgres(), scratch_ / "earlier");
  earlier.InitializeAsCopyOf(cluster());
  earlier.Start();
  const std::string xid = earlier.Connect().Value("insert into t values (1) returning xmin");
  earlier.Connect().Query(kCountRows);
  earlier.Stop();
  rename(earlier.data() / file, (data() / file).replace_filename("99999"));
  cluster().Start();
  ASSERT_EQ(Value("begin; insert into t values (2) returning xmin"), xid);
  StopAndDropOldWal();
  ExpectNoAlarm("while the segment is there");
  remove(XactSegment());

  const json refusal = Report({"repair", "--apply"}, 1);
  Report({"repair", "--apply", "--unknown", "aborted"}, 0);
  EXPECT_EQ(Answer(kCountRows), "0");
  EXPECT_EQ(At(TableIn(refusal, "t"), "/rows"), 1);
}

TEST_P(DamagedRowsOnce, ATableWhoseRowInTheCatalogHangsOnTheLostXidStillNeedsIt) {
  StartWithAnEmptyTable();
  Sql("create table young as select generate_series(1, 100) n");
  StopAndDropOldWal();
  remove(XactSegment());
  EXPECT_EQ(At(TableIn(Report({"repair", "--apply"}, 1), "young"), "/rows"), 100);
  Report({"repair", "--apply", "--unknown", "committed"}, 0);
  EXPECT_EQ(Answer("select count(*) from young"), "100");
}

}  // namespace
}  // namespace clogfs::test
