// clogfs-crash under real servers: what it knows by itself, and what it allows for.

#include "tests/crash/crash_fixture.h"

namespace clogfs::test {
namespace {

class CrashedServer : public CrashFixture, public testing::WithParamInterface<std::string> {
 protected:
  PostgresVersion version() const { return rig::Installation::Find(GetParam()).version; }
  Words Sql(const std::string& script, int states) const {
    return {"--pg", GetParam(), "--sql", SqlFile(script), "--states", std::to_string(states)};
  }
};

class OneCrashedServer : public CrashFixture {
 protected:
  Words Sql(const std::string& script, int states) const {
    return {"--pg",     TestBindirs().front(), "--sql", SqlFile(script),
            "--states", std::to_string(states)};
  }
};

TEST_P(CrashedServer, RaisesNoFalseAlarm) {
  // Before 13 PostgreSQL has faults of its own there, and lacks some of the statements.
  const std::string script = version() >= kPostgres13 ? ReadFile(Script("broad.sql")) : R"(
      create table t (id serial primary key, a int);
      insert into t (a) select i from generate_series(1, 500) i;
      set synchronous_commit = off;
      update t set a = 0 where id < 10;
      create index concurrently on t (a);
      checkpoint;)";
  ExpectNoFault(Sql(script, 30) + Words{"--set", "max_prepared_transactions=2"});
}

TEST_P(CrashedServer, MissesAnAcknowledgedCommitAndNamesItsLine) {
  const nlohmann::json faults =
      Report(Sql("-- A comment.\r\nselect 1;\r\n\r\ninsert into t\r\n  values (1), (2);\r\n", 3) +
             Words{"--set", "fsync=off", "--setup", "psql -c 'create table t (a int)'"})
          .at("faults");
  ASSERT_EQ(faults.size(), 1U) << faults.dump(2);
  EXPECT_EQ(faults[0].at("when"), "after line 4 (insert into t values (1), (2))");
  EXPECT_TRUE(Mentions(faults[0].at("said"), "table public.t has 0 rows, but after line 4"));
  EXPECT_TRUE(
      Mentions(faults[0].at("lost")[0].at("text"), "was written by the backend and never synced"));
}

TEST_P(CrashedServer, RunsUnderClogfsInTheWorkloadAndInEachRecovery) {
  const std::string status = fmt::format("{} status -D data", (scratch_ / "clogfs").native());
  copy_file(rig::ClogfsBinary(), scratch_ / "clogfs");
  ExpectNoFault(Sql("create table t as select 1; checkpoint; insert into t values (2);\n\\! " +
                        status + " >new; sync; mv new seen; sync",
                    12) +
                Words{"--with-clogfs", "--check",
                      status + " && { test ! -s seen || grep -i -e protect -e starting seen; }"});
}

TEST_P(CrashedServer, AnUnloggedTableFailsNoRun) {
  const nlohmann::json report =
      Report(Sql("create unlogged table u (a int); insert into u values (1)", 25));
  EXPECT_TRUE(report.at("faults").empty()) << report.dump(2);
  // From 17 its init fork is no longer synced.
  EXPECT_EQ(report.at("allowed").size(), version() >= kPostgres17 ? 1U : 0U) << report.dump(2);
}

CLOGFS_ON_EACH_VERSION(CrashedServer);

TEST_F(OneCrashedServer, SoonFindsATornPage) {
  const nlohmann::json faults =
      Report(Sql("update t set b = b + 1; checkpoint;", 150) +
             Words{"--set", "full_page_writes=off", "--setup",
                   "psql -c 'create table t as select i a, i b from generate_series(1, 2000) i'"})
          .at("faults");
  ASSERT_FALSE(faults.empty());
  EXPECT_TRUE(Mentions(faults[0].at("when"), "inside a checkpoint"));
}

TEST_F(OneCrashedServer, AnAsynchronousCommitIsPromisedOnceItIsFlushed) {
  const Words options = {"--setup", "psql -c 'create table t (a int)'",
                         "--set",   "synchronous_commit=off",
                         "--set",   "wal_writer_delay=10s",
                         "--set",   "fsync=off"};
  EXPECT_TRUE(Report(Sql("insert into t values (1);", 5) + options).at("faults").empty());
  EXPECT_FALSE(
      Report(Sql("insert into t values (1); checkpoint;", 5) + options).at("faults").empty());
}

TEST_F(OneCrashedServer, SaysWhenThePowerWentInsideACheckpoint) {
  Report(Sql("create table t as select 1;\ncheckpoint;", 25) + Words{"--keep", "trace"});
  std::set<std::string> moments;
  for (int state = 1; state <= 25; ++state) {
    const std::string said =
        Tester({"replay", "trace", "--no-server", "--state", std::to_string(state)}).err;
    const size_t at = said.find("went ") + 5;
    moments.insert(said.substr(at, said.find(".\n", at) - at));
  }
  EXPECT_TRUE(moments.contains("during line 2 (checkpoint), inside a checkpoint"));
  EXPECT_TRUE(moments.contains("after line 2 (checkpoint)"));
  for (const std::string& moment : moments)
    EXPECT_TRUE(!moment.ends_with("inside a checkpoint") || moment.starts_with("during line 2"));
}

TEST_F(OneCrashedServer, FindsAnIndexOfAnyKindThatLacksRows) {
  for (const std::string index : {"btree (a)", "hash (a)", "gist (r)", "gin ((array[a]))"}) {
    const std::string hide =
        "update pg_index set indisready = {} where indexrelid = 'i'::regclass;";
    ExpectRefusal(
        Words{"run"} +
            Sql(fmt::format("create table t (a int, r int4range); create index i on t using {};"
                            "{} insert into t values (1, '[1,2]'); {}",
                            index, fmt::format(fmt::runtime(hide), false),
                            fmt::format(fmt::runtime(hide), true)),
                1),
        "index public.i");
  }
}

TEST_F(OneCrashedServer, AnErrorInTheScriptStopsItUnlessItIsMeant) {
  const std::string script = "create table t ();\nselect nonsense;\ndrop table t;\n";
  ExpectRefusal(Words{"run"} + Sql(script, 3), "script.sql:2: ERROR");
  EXPECT_TRUE(Mentions(Report(Sql("\\set ON_ERROR_STOP off\n" + script, 3)).at("warnings").at(0),
                       "1 of the script's 3 statements failed"));
  ExpectRefusal(Words{"run"} + Sql("\\set ON_ERROR_STOP off\ncreat table t ();", 3),
                "no statement of the script succeeded");
  ExpectRefusal(Words{"run"} + Sql("\\i neighbour.sql", 3), "full paths");
  for (const char* folder : {"sql", "expected"}) create_directory(scratch_ / folder);
  WriteFile(scratch_ / "sql/one.sql", script);
  WriteFile(scratch_ / "expected/one.out", "");
  permissions(scratch_ / "sql", std::filesystem::perms::owner_all);
  ExpectNoFault({"--pg", rig::Installation::Find(TestBindirs().front()).bindir / "", "--sql",
                 "sql/one.sql", "--states", "3"});
}

TEST_F(OneCrashedServer, TheScriptMayRestartTheServerAndDropDatabases) {
  ExpectNoFault(Sql(R"(create database a; \c a
      create table t as select 1; create temp table u as select 2; \c postgres
      \! pg_ctl restart -m fast -l "$TMPDIR/log" && dropdb a
      \c postgres
      create table v as select 3;)",
                    25));
}

TEST_F(OneCrashedServer, ATablespaceOutsideIsRefused) {
  rig::MakeClusterFolder(scratch_ / "outside");
  ExpectRefusal(
      Words{"run"} +
          Sql(fmt::format("create tablespace s location '{}'", (scratch_ / "outside").native()), 3),
      "leads out of $CRASH_DIR");
}

TEST_F(OneCrashedServer, ReplayStartsTheServer) {
  Report(Sql("create table t as select 42", 1) + Words{"--keep", "trace"});
  const Words replay = {"replay", "trace", "--state", "1"};
  EXPECT_EQ(Tester(replay + Words{"--", "psql", "-Atc", "table t"}).out, "42\n");
  EXPECT_TRUE(
      Mentions(Tester(replay + Words{"--no-server", "--", "pg_controldata"}).out, "in production"));
}

}  // namespace
}  // namespace clogfs::test
