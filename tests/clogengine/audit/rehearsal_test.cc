// What a server did while it misjudged transactions, and what only PostgreSQL can tell of it.

#include <csignal>

#include "tests/clogengine/audit/misjudging_fixture.h"

namespace clogfs::test {
namespace {

class Rehearsing : public Misjudging {};

TEST_P(Rehearsing, ARowWhoseLongValueIsGoneIsHeldBackAndWrittenOut) {
  CommitAndForget(kLongValues, {"insert into docs values (1, repeat('x', 10000))",
                                "insert into docs values (2, 'short')"});
  EXPECT_EQ(Ids("docs"), "");
  Sql("vacuum " + Value("select reltoastrelid::regclass from pg_class where relname = 'docs'"));
  const json report = Mend(1);
  EXPECT_TRUE(Mentions(At(report, "/leftovers").dump(), "a long value of its is gone"));
  EXPECT_EQ(Salvaged(report, "docs"), "1\t\\N\n");
  ExpectASoundCluster(report);
  EXPECT_EQ(Ids("docs"), "2");
}

TEST_P(Rehearsing, LongValuesThatVacuumTookFromSoundRowsAreNamed) {
  cluster().Start();
  Sql(kLongValues);
  Sql("vacuum freeze");
  cluster().Stop();
  const Bytes old_file = ReadFile(XactSegment());
  cluster().Start();
  Sql("insert into docs select n, repeat('x', 10000) from generate_series(1, 3) n");
  EXPECT_EQ(Ids("docs"), "1 2 3");
  cluster().Stop();
  WriteFile(XactSegment(), old_file);
  cluster().Start();
  Sql("vacuum docs");
  EXPECT_TRUE(Mentions(ErrorOf("select md5(body) from docs"), "missing chunk"));
  cluster().Stop();
  EXPECT_TRUE(Mentions(Told({"repair", "--apply"}, 1), R"(3 rows of "public"."docs")"));
}

TEST_P(Rehearsing, ARowThatMovedBetweenPartitionsComesBackWithItsLog) {
  if (version() < kPostgres11) GTEST_SKIP() << "rows move between partitions from 11";
  CommitAndForget(
      "create table p (id int) partition by range (id); create table log (id int);"
      "create table low partition of p for values from (0) to (10); insert into p values (1);"
      "create table high partition of p for values from (10) to (20)",
      {"update p set id = 11; insert into log values (11)"});
  EXPECT_EQ(Ids("low"), "1");
  const json report = Mend(0);
  EXPECT_TRUE(Mentions(TextAt(report, "/verified"), "3 tables"));
  ExpectASoundCluster(report);
  EXPECT_EQ(Ids("p") + " " + Ids("log"), "11 11");
}

TEST_P(Rehearsing, OnlyWhatWouldBreakAConstraintIsHeldBack) {
  CommitAndForget(
      "create table keys (id int, k text unique); create table ruled (id int, n int);"
      "create table sums (id int, n numeric unique); create table parent (id int primary key);"
      "create table child (id int references parent); insert into parent values (1), (2);"
      "create table shelf (id int primary key, n int); insert into shelf values (3), (4);"
      "create table book (id int references shelf)",
      {"insert into keys values (1, repeat('k', 2500))", "insert into keys values (2, 'free')",
       "insert into sums values (1, 1.0)", "insert into sums values (2, 2)",
       "insert into child values (1)", "insert into child values (2)",
       "insert into ruled values (-1, 0)", "insert into ruled values (1, null)",
       "insert into ruled values (2, 0)", "delete from shelf where ctid = '(0,1)'",
       "set enable_seqscan = off; update shelf set n = 5 where ctid = '(0,2)'"});
  for (const char* table : {"keys", "sums", "child", "ruled"}) EXPECT_EQ(Ids(table), "");
  Sql("alter table keys alter k set storage plain; insert into keys values (3, repeat('k', 2500));"
      "insert into sums values (3, 1.00); delete from parent where id = 1;"
      "insert into book values (3); alter table ruled add check (id > 0), alter n set not null");
  const Path folder = scratch_ / "it's saved";
  rig::MakeClusterFolder(folder);
  const json report = Mend(1, {"--salvage", folder / ""});
  EXPECT_TRUE(TextAt(report, "/sql_file").starts_with(folder.native()));
  EXPECT_EQ(Salvaged(report, "sums"), "1\t1.0\n");
  EXPECT_EQ(Salvaged(report, "ruled"), "-1\t0\n1\t\\N\n");
  ExpectASoundCluster(report);
  for (const auto& [table, ids] : std::map<std::string, std::string>{
           {"keys", "2 3"}, {"sums", "2 3"}, {"child", "2"}, {"ruled", "2"}, {"shelf", "3 4"}})
    EXPECT_EQ(Ids(table), ids) << table;
  EXPECT_EQ(Value("select n from shelf where id = 4"), "5");
}

TEST_P(Rehearsing, AConstraintThatIsBrokenAnywayIsNamedAndCostsNoRow) {
  CommitAndForget(
      "create table parent (id int primary key); create table child (id int references parent);"
      "insert into parent values (1); insert into child values (1)",
      {"insert into child values (1)"});
  EXPECT_EQ(Ids("child"), "1");
  Sql("set session_replication_role = replica; delete from parent");
  EXPECT_TRUE(Mentions(At(Mend(1), "/leftovers").dump(), "child_id_fkey finds no row"));
  EXPECT_EQ(Answer("select count(*) from child"), "2");
}

TEST_P(Rehearsing, AnAbortedUpdateThatOthersHaveBuiltOnStaysAndCanBeFrozen) {
  cluster().Start();
  Sql("create table t (id int primary key, n int); insert into t values (1, 0), (2, 0)");
  Sql("vacuum freeze");
  const std::string xid = Value("begin; update t set n = 1; select txid_current()");
  cluster().Stop();
  SetBits(xid, Bits::kCommitted);
  cluster().Start();
  Sql("update t set n = n + 10 where id = 1");
  const json report = Mend(1);
  ExpectASoundCluster(report);
  EXPECT_EQ(Value("select string_agg(n::text, ' ' order by id) from t"), "11 1");
}

// Nothing reads the old chain, so no hint is left to show that its updates were misjudged.
TEST_P(Rehearsing, UpdatesThatTheServerWroteOverDoNotComeBackBesideTheNewRow) {
  const std::string update = "set enable_seqscan = off; update t set n = n + 1 where id = 1";
  CommitAndForget(
      "create table t (id int primary key, n int); insert into t values (1, 0);"
      "create table log (id int); create table other (id int)",
      {"insert into other values (1)",
       update + "; savepoint s; " + update + "; " + update + "; insert into log values (1)"});
  EXPECT_EQ(Ids("other"), "");
  Sql("set enable_seqscan = off; update t set n = 100 where id = 1");
  const json report = Mend(1);
  EXPECT_EQ(Salvaged(report, "t"), "1\t3\n");
  EXPECT_EQ(Salvaged(report, "log"), "1\n");
  ExpectASoundCluster(report);
  EXPECT_EQ(Value("select string_agg(n::text, ' ') from t") + " " + Ids("other") + Ids("log"),
            "100 1");
}

TEST_P(Rehearsing, WithNoWalToNameItsPartsATransactionStillComesBackWholeOrNotAtAll) {
  cluster().KeepWal();
  cluster().Start();
  Sql("create table t (id int primary key); create table log (id int)");
  Sql("vacuum freeze");
  cluster().Stop();
  const Bytes old_file = ReadFile(XactSegment());
  cluster().Start();
  Sql("begin; insert into t values (1); savepoint s; insert into log values (1); commit");
  const std::string last_old = SwitchWal();
  cluster().Stop();
  rig::Cluster backup(cluster().postgres(), scratch_ / "backup");
  backup.InitializeAsCopyOf(cluster());
  for (const Path& folder : {cluster().WalFolder(), backup.WalFolder()}) {
    for (const std::string& name : NamesIn(folder)) {
      if (name.size() == 24 && name <= last_old) remove(folder / name);
    }
  }
  WriteFile(XactSegment(), old_file);
  cluster().Start();
  Sql("insert into t values (1)");
  const json report = Mend(1, {"--from", backup.data()});
  EXPECT_EQ(Salvaged(report, "t") + Salvaged(report, "log"), "1\n1\n");
  ExpectASoundCluster(report);
  EXPECT_EQ(Ids("t") + "/" + Ids("log"), "1/");
}

TEST_P(Rehearsing, NamesOfAnyBytesReachTheTrialAndTheSqlFile) {
  const std::string database = "-it's \"a\\\n=\xE9";
  const std::string table = "\"t\"\";\\\n\\q :x \xE9\"";
  cluster().Start();
  MakeTablespace();
  Sql("create database \"-it's \"\"a\\\n=\xE9\" encoding latin1 template template0 tablespace s");
  const auto ask = [&](const std::string& sql) { return cluster().Connect(database).Value(sql); };
  cluster().Connect(database).Query("create table " + table + " (id int primary key)");
  const std::string xid = ask("insert into " + table + " values (1) returning xmin");
  cluster().Stop();
  SetBits(xid, Bits::kAborted);
  cluster().Start();
  EXPECT_EQ(ask("select count(*) from " + table), "0");
  const json report = Mend(0);
  cluster().Start();
  const std::string index_file =
      "select pg_relation_filenode(max(indexrelid)) from pg_index where indrelid >= 16384";
  const std::string before = ask(index_file);
  rig::RunOrThrow(cluster().Tool("psql", {"-X", "-f", TextAt(report, "/sql_file")}));
  EXPECT_NE(ask(index_file), before);
  EXPECT_EQ(ask("select count(*) from " + table), "1");
}

CLOGFS_ON_EACH_VERSION(Rehearsing);

class RehearsingOnce : public Rehearsing {
 protected:
  // Only its first row has a key that is taken, and its others fill more than one batch of pages.
  Path LeaveAHeldTransaction() {
    CommitAndForget("create table t (id int primary key) with (fillfactor = 10)",
                    {"insert into t select generate_series(1, 20000)"});
    Sql("insert into t values (1)");
    const Path file = data() / FileOf("t");
    cluster().Stop();
    return file;
  }
};

TEST_P(RehearsingOnce, ARepairThatIsCutOffStillHoldsBackAllOfATransaction) {
  const Path table = LeaveAHeldTransaction();
  ASSERT_EQ(rig::Run({{"strace", "-f", "-o", scratch_ / "calls", "-P", table, "-e",
                       "trace=pwrite64", "-e", "inject=pwrite64:signal=KILL:when=300",
                       rig::ClogfsBinary(), "repair", "--hints", "--apply", "-D", data()}})
                .exit_code,
            128 + SIGKILL);
  const json report = Report({"repair", "--apply"}, 1);
  EXPECT_EQ(std::ranges::count(Salvaged(report, "t"), '\n'), 20000);
  ExpectASoundCluster(report);
  EXPECT_EQ(Ids("t"), "1");
}

TEST_P(RehearsingOnce, AmongManyTablesEachIsTriedAndTheOneThatFailsIsHeld) {
  const auto each = [](const char* sql) {
    return fmt::format("do $$ begin for i in 1..300 loop execute format('{}', i); end loop; end $$",
                       sql);
  };
  CommitAndForget(each("create table t%s (id int primary key)"),
                  {each("insert into t%s values (1)"), "insert into t299 values (2)"});
  Sql(each("table t%s") + "; insert into t299 values (2)");
  const json report = Mend(1);
  EXPECT_TRUE(Mentions(TextAt(report, "/verified"), "rows of 300 tables"));
  EXPECT_EQ(Salvaged(report, "t299"), "2\n");
}

TEST_P(RehearsingOnce, WithNoOverlayItRehearsesOnACopyAndLeavesNothing) {
  LeaveAHeldTransaction();
  const ScratchFolder temporary(scratch_.path());
  rig::GiveToClusterUser(temporary.path());
  const Listing before = ListTree(data());
  const Outcome outcome =
      rig::Run({{"strace", "--env=LSAN_OPTIONS=detect_leaks=0", "-f", "--seccomp-bpf", "-o",
                 scratch_ / "calls", "-e", "trace=unshare", "-e", "inject=unshare:error=EPERM",
                 rig::ClogfsBinary(), "repair", "--hints", "-D", data()},
                std::nullopt,
                {"TMPDIR=" + temporary.path().native()}});
  EXPECT_TRUE(Mentions(ReadFile(scratch_ / "calls"), "INJECTED"));
  EXPECT_TRUE(Mentions(outcome.out + outcome.err, "another row has taken a key"));
  EXPECT_EQ(Differences(before, ListTree(data())), "");
  EXPECT_EQ(NamesIn(temporary.path()), Names());
}

TEST_P(RehearsingOnce, WithNoTrialServerOrNowhereToWriteRowsNothingIsChanged) {
  LeaveAHeldTransaction();
  remove(data() / "postmaster.opts");
  const Listing before = ListTree(data());
  EXPECT_TRUE(Mentions(Told({"repair", "--hints", "--apply"}, 1), "--bindir DIR"));
  EXPECT_TRUE(Mentions(Told({"repair", "--hints", "--apply", "--bindir",
                             cluster().postgres().bindir, "--salvage", "/no/such"},
                            1),
                       "cannot write to \"/no/such\""));
  EXPECT_EQ(Differences(before, ListTree(data())), "");
}

CLOGFS_ON_ONE_VERSION(RehearsingOnce);

}  // namespace
}  // namespace clogfs::test
