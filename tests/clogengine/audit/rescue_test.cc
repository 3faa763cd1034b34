// Rebuilding pages from the WAL, backups and rows, on real clusters.

#include "clogengine/pg/entries.h"
#include "tests/clogengine/audit/rescue_fixture.h"

namespace clogfs::test {
namespace {

constexpr const char* kCommitAndAbort =
    "create table t (n int); insert into t select generate_series(1, 100); commit;"
    "begin; insert into t select generate_series(1, 7); rollback";

TEST_P(Rescuing, AllFourSlrusComeBackFromTheClustersOwnWalAndCanBeUndone) {
  cluster().Start();
  const Workload workload(cluster(), "a");
  cluster().Stop();
  const Listing good = Slrus();
  EXPECT_EQ(Actions(Ask({"repair"}, 0)), Names{});
  RemoveSlrus();
  const std::string before = Fingerprint();
  const json plan = Ask({"repair"}, 0);
  EXPECT_EQ(Fingerprint(), before) << "looking changed something";
  EXPECT_EQ(plan.at("steps").size(), 4U);
  EXPECT_EQ(plan.at("entries").at("unknown"), 0);
  EXPECT_EQ(SourceIn(plan, cluster().WalFolder().filename()).at("entries"),
            plan.at("entries").at("proven"));

  const Listing lost = Slrus();
  Ask({"repair", "--apply"}, 0);
  EXPECT_EQ(Differences(good, Slrus()), "");
  Ask({"repair", "--undo", "--apply"}, 0);
  EXPECT_EQ(Differences(lost, Slrus()), "");
  Ask({"repair", "--apply"}, 0);
  const VisibleMount mount(data());
  cluster().Start();
  workload.Verify(cluster());
  workload.CommitPrepared(cluster());
  cluster().Stop();
}

TEST_P(Rescuing, EntriesBeforeTheOldestAreNotCountedAsUnknown) {
  FastForward(25000);
  cluster().Start();
  Burn(2000);
  Sql("checkpoint");
  cluster().Kill();
  remove(Folder(Slru::kCommitTs) / "0000");
  const json plan = Ask({"repair", "--segment", "pg_commit_ts/0000"}, 0);
  EXPECT_EQ(Actions(plan), Names{"rebuild pg_commit_ts/0000"});
  EXPECT_EQ(plan.at("entries").at("unknown"), 0);
}

TEST_P(Rescuing, MembersAreRebuiltFromTheWalWhereTheirNumbersOrTheirSegmentsPass32Bits) {
  if (version() < kPostgres19) return;
  uint32_t multixact = 0;
  for (const WideEntry edge : {WideEntry{1} << 32, EntriesOf({Members(), 1ULL << 32}).first}) {
    const std::string oldest = std::to_string(multixact += 100);
    const PageId page = PageHolding(Members(), edge - 5);
    Plant(page.segment, Bytes((page.page + 1) * kPageBytes, '\0'));
    ResetWal({"-m", fmt::format("{0},{0}", oldest), "-O", std::to_string(edge - 5)});
    cluster().Start();
    const Workload workload(cluster(), "w" + oldest);
    workload.CommitPrepared(cluster());
    cluster().Stop();
    EXPECT_EQ(Ask({"check", "--deep"}, 0).at("errors"), 0);
    EXPECT_EQ(Ask({"explain", "--multixact", oldest}, 0).at("offset"), edge - 5);

    const std::string last = PathOf(PageHolding(Members(), edge).segment, version());
    const auto last_page = [&] {
      return ReadFile(data() / last).substr(PageHolding(Members(), edge).page * kPageBytes);
    };
    const Bytes good = last_page();
    EXPECT_EQ(
        RelationIn(Ask({"impact", "--segment", last}, 0), "w" + oldest + "_locked6").at("rows"), 1);
    for (const std::string& file : {last, PathOf(page.segment, version()), FirstFile(Offsets())})
      remove(data() / file);
    Ask({"repair", "--apply"}, 0);
    EXPECT_TRUE(last_page() == good);
    cluster().Start();
    Sql("update pg_database set datallowconn = true");
    EXPECT_EQ(cluster().Connect().Value("select value from w" + oldest + "_locked6"), "new");
    Freeze();
    cluster().Stop();
  }
}

TEST_P(Rescuing, OneCommandJoinsABackupAStandbyAndACompressedArchive) {
  const Path archive = Archive("old wal", true);
  cluster().Start();
  const Workload early(cluster(), "a");
  const std::string before_backup = SwitchWal();
  const Path backup = Backup("monday's");
  const Workload later(cluster(), "b");
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  standby.Configure({{"archive_mode", "off"}});
  standby.Launch();
  const Workload latest(cluster(), "c");
  StopAndDropOldWal();
  for (const std::string& name : NamesIn(archive)) {
    if (name <= before_backup + ".gz") remove(archive / name);
  }
  RemoveSlrus();
  Ask({"repair"}, 1);

  create_directory_symlink(backup, scratch_ / "link");
  const json report =
      Ask({"repair", "--apply", "--from", scratch_ / "link/", "--from", standby.data(),
           "--restore-command", fmt::format("gunzip < '{}/%f.gz' > %p", archive.native())},
          0);
  EXPECT_GT(SourceIn(report, backup).value("entries", 0), 0);
  EXPECT_EQ(SourceIn(report, standby.data()).value("standing", ""), "proven");
  EXPECT_GT(SourceIn(report, "the restore command").value("entries", 0), 0);
  cluster().Start();
  for (const Workload* workload : {&early, &later, &latest}) workload->Verify(cluster());
}

TEST_P(RescuingOnce, NothingIsGuessedUnlessItIsAskedFor) {
  cluster().Start();
  Sql("create table seen as select 1 n");
  Sql("select * from seen");
  Sql("create table t (n int)");
  Sql("insert into t select generate_series(1, 100)");
  Sql("begin; insert into seen values (2); rollback; select * from seen");
  StopAndDropOldWal();
  remove(XactSegment());
  const std::string before = Fingerprint();
  const json refusal = Ask({"repair", "--apply"}, 1);
  EXPECT_EQ(Fingerprint(), before);
  EXPECT_EQ(refusal.at("applied"), false);
  EXPECT_EQ(refusal.at("entries").at("leads"), 1);
  EXPECT_EQ(RelationIn(refusal, "t").at("rows"), 100);
  EXPECT_EQ(RelationIn(refusal, "seen").at("rows"), 0);
  EXPECT_TRUE(Mentions(Clogfs({"repair"}).out, R"("public"."t" in the database "postgres")"));

  rig::Cluster twin(cluster().postgres(), scratch_ / "twin");
  twin.InitializeAsCopyOf(cluster());
  Ask({"repair", "--apply", "--unknown", "ABORTED"}, 0, twin.data());
  twin.Start();
  EXPECT_EQ(twin.Connect().Value("select count(*) from t"), "0");
  EXPECT_EQ(
      Ask({"repair", "--apply", "--unknown", "committed"}, 0).at("steps").at(0).at("freshness"),
      "assumed");
  EXPECT_EQ(Answer("select count(*) || ' ' || (select count(*) from seen) from t"), "100 1");
}

TEST_P(Rescuing, HintsAloneAreEnoughWhereEveryRowHasBeenReadAndEndedLocksDoNotMatter) {
  cluster().Start();
  Sql(std::string("begin;") + kCommitAndAbort);
  {
    rig::Connection locker = cluster().Connect();
    locker.Query("begin; select * from t for share");
    Sql("select * from t for share");
  }
  for (const char* name : {"template1", "postgres"}) cluster().Connect(name).Query("analyze");
  // VACUUM would take the multixacts away.
  for (const char* name : {"template1", "postgres"}) {
    rig::Connection session = cluster().Connect(name);
    for (const rig::Row& table :
         session.Query("select oid::regclass from pg_class where relkind in ('r', 't')")) {
      session.Query("select count(*) from " + table[0] + " where ctid::text <> ''");
    }
  }
  StopAndDropOldWal();
  RemoveSlrus();
  const json report = Ask({"repair", "--apply"}, 0);
  EXPECT_GT(SourceIn(report, "the rows' hint bits").value("entries", 0), 0);
  EXPECT_GT(report.at("entries").at("unknown"), 0);
  EXPECT_EQ(Ask({"check", "--deep"}, 0).at("errors"), 0);
  cluster().Start();
  Sql("update t set n = n where n < 50");
  Sql("vacuum freeze");
  EXPECT_EQ(cluster().Connect().Value("select count(*) from t"), "100");
}

TEST_P(RescuingOnce, AnUpdateUnderALockWaitsForItsMultixact) {
  cluster().Start();
  Sql("create table t (id int primary key, n int); insert into t values (1, 1)");
  rig::Connection locker = cluster().Connect();
  locker.Query("begin; select * from t for key share");
  Sql("update t set n = 2");
  locker.Query("commit");
  StopAndDropOldWal();
  // One that the WAL has, so that no rebuilt page is blank.
  cluster().Start();
  Sql("create table other as select 1 n");
  Sql("begin; select * from other for share; savepoint s; select * from other for update; commit");
  cluster().Stop();
  for (const Slru slru : {Offsets(), Members()}) {
    rename(data() / FirstFile(slru), scratch_ / "kept");
    EXPECT_EQ(RelationIn(Ask({"repair", "--apply"}, 1), "t").at("rows"), 1);
    EXPECT_FALSE(exists(data() / FirstFile(slru)));
    EXPECT_TRUE(Mentions(Clogfs({"repair", "--unknown", "aborted"}).out, "heap_force_kill"));

    Ask({"repair", "--unknown", "aborted", "--apply"}, 1);
    EXPECT_EQ(RelationIn(Ask({"check", "--deep"}, 1), "t").at("damaged_rows"), 1);
    EXPECT_EQ(RelationIn(Ask({"impact"}, 1), "t").at("rows"), 1);
    rename(scratch_ / "kept", data() / FirstFile(slru));
  }
  Ask({"check", "--deep"}, 0);
  Ask({"impact"}, 0);
}

// Both commit one transaction and abort the other, with the same XIDs and in the same places.
TEST_P(RescuingOnce, ARestoredSnapshotsDiscardedFutureIsNeverUsed) {
  cluster().Start();
  Sql("create table t (n int)");
  cluster().Stop();
  rig::Cluster discarded(cluster().postgres(), scratch_ / "discarded");
  discarded.InitializeAsCopyOf(cluster());
  discarded.KeepWal();
  discarded.Start();
  discarded.Connect().Query(
      "begin; insert into t values (1); commit; begin; insert into t values (2); rollback");
  discarded.Stop();
  cluster().Start();
  Sql("begin; insert into t values (1); rollback; begin; insert into t values (2); commit");
  StopAndDropOldWal();
  remove(XactSegment());

  const json refusal = Ask({"repair", "--apply", "--from", discarded.data()}, 1);
  EXPECT_EQ(RelationIn(refusal, "t").at("rows"), 2);
  EXPECT_NE(SourceIn(refusal, discarded.data()).value("standing", ""), "proven");
  EXPECT_TRUE(Mentions(refusal.at("skipped").dump(), "another line of history"));
}

TEST_P(RescuingOnce, ThePartialSegmentThatAPromotionLeavesIsNoCauseForAWarning) {
  cluster().Start();
  rig::Cluster successor(cluster().postgres(), scratch_ / "successor");
  successor.InitializeAsStandbyOf(cluster());
  successor.Configure({{"archive_mode", "on"}});
  successor.Start();
  Sql("create table t (n int)");
  ASSERT_TRUE(Eventually(
      [&] { return successor.Connect().Number("select count(to_regclass('t'))") == 1; }));
  Promote(successor);
  const std::string recycled = successor.Connect().Value(
      version() < kPostgres10 ? "select pg_xlogfile_name(pg_switch_xlog())"
                              : "select pg_walfile_name(pg_switch_wal())");
  successor.Stop();
  remove(successor.WalFolder() / recycled);
  ASSERT_TRUE(exists(successor.WalFolder() / ("00000001" + recycled.substr(8) + ".partial")));
  EXPECT_EQ(Ask({"check", "--deep"}, 0, successor.data()).at("findings"), json::array());
}

TEST_P(RescuingOnce, WhatAnOldPrimaryCommittedAfterAPromotionIsNeverUsed) {
  cluster().Start();
  Sql("create table t (n int)");
  rig::Connection straddling = cluster().Connect();
  straddling.Query("begin; insert into t values (1)");
  SwitchWal();
  rig::Cluster successor(cluster().postgres(), scratch_ / "successor");
  successor.InitializeAsStandbyOf(cluster());
  successor.KeepWal();
  successor.Start();
  const Bytes shared_checkpoint = ReadFile(Control());
  Promote(successor);
  straddling.Query("commit; checkpoint");
  cluster().Kill();
  // As if the page had been evicted, with no checkpoint.
  WriteFile(Control(), shared_checkpoint);
  for (const std::string& name : NamesIn(cluster().WalFolder())) {
    if (name.size() == 24) remove(cluster().WalFolder() / name);
  }
  successor.Stop();
  remove(successor.data() / XactFile("0000"));
  const json refusal = Ask({"repair", "--apply", "--from", data()}, 1, successor.data());
  EXPECT_EQ(SourceIn(refusal, data()).value("standing", ""), "proven");
  EXPECT_EQ(refusal.at("entries").at("needed"), 1);
  EXPECT_EQ(RelationIn(refusal, "t").at("rows"), 1);
}

TEST_P(RescuingOnce, WhatNothingTiesToTheClusterNeedsConsentAndATornSegmentIsNamed) {
  const Path archive = Archive("archive");
  cluster().Start();
  Sql(std::string("begin;") + kCommitAndAbort);
  const Path backup = Backup("backup");
  Sql("create table later as select 1");
  const Path torn = archive / SwitchWal();
  StopAndDropOldWal();
  remove(XactSegment());
  Ask({"repair", "--from", archive}, 0);
  FlipBit(torn, 200);

  const json refusal = Ask({"repair", "--apply", "--from", archive, "--from", backup}, 1);
  EXPECT_EQ(refusal.at("skipped").at(0).at("file"), torn.native());
  EXPECT_EQ(SourceIn(refusal, backup).value("standing", ""), "unproven");
  EXPECT_GT(SourceIn(refusal, backup).value("entries", 0), 0);
  for (const Path& source : {backup, archive}) {
    const json plan =
        Ask({"repair", "--from", source, "--from", torn.parent_path(), "--allow-stale"}, 0);
    EXPECT_EQ(plan.at("steps").at(0).at("freshness"), "unproven");
  }
  Ask({"repair", "--apply", "--from", archive, "--allow-stale"}, 0);
  EXPECT_EQ(Answer("select count(*) from t"), "100");
}

TEST_P(RescuingOnce, ABackupThatWasMadeUpIsPassedOver) {
  cluster().KeepWal();
  cluster().Start();
  Sql(std::string("begin;") + kCommitAndAbort);
  const std::string early = SwitchWal();
  const Path backup = Backup("backup");
  cluster().Stop();
  remove(cluster().WalFolder() / early);
  remove(XactSegment());
  Ask({"repair", "--from", backup}, 0);
  WriteFile(backup / XactFile("0000"), Bytes(kSegmentBytes, kFourCommits));
  EXPECT_EQ(RelationIn(Ask({"repair", "--from", backup}, 1), "t").at("rows"), 7);
}

TEST_P(Rescuing, ACrashedClusterRecoversOnRebuiltPages) {
  cluster().Start();
  const Workload workload(cluster(), "a");
  Sql("create table t (n int)");
  rig::Connection cut_off = cluster().Connect();
  cut_off.Query("begin; insert into t values (1)");
  rig::Connection late = cluster().Connect();
  late.Query("begin; insert into t values (2)");
  Sql("checkpoint");
  late.Query("commit");
  cluster().Kill();
  RemoveSlrus();
  Plant({Slru::kXact, 0}, Bytes(kSegmentBytes, kFourCommits));
  Ask({"repair", "--apply"}, 0);
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--hints"}).err, "stopped cleanly"));
  EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
  EXPECT_EQ(cluster().Connect().Value("select sum(n) from t"), "2");
}

TEST_P(RescuingOnce, ASourceThatCannotBeUsedIsRefusedWithItsCause) {
  remove(XactSegment());
  const auto expect = [&](const Names& options, int exit_code, const std::string& words) {
    Names command = {"repair"};
    command.insert(command.end(), options.begin(), options.end());
    const Outcome outcome = Clogfs(command);
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    EXPECT_TRUE(Mentions(outcome.out + outcome.err, words));
  };
  const Path folder = scratch_ / "folder";
  rig::MakeClusterFolder(folder);
  expect({"--from", scratch_ / "absent"}, 2, "No such file");
  expect({"--from", data() / ""}, 2, "the data directory itself");
  expect({"--from", Control()}, 2, "Not a directory");
  WriteFile(folder / "notes", "");
  expect({"--from", folder}, 2, "neither a PG_VERSION");
  WriteFile(folder / "000000010000000000000001.gz", "");
  expect({"--from", folder}, 2, "--restore-command");
  expect({"--restore-command", "cp /archive/%f %%p"}, 2, "both %f and %p");
  expect({"--restore-command", ""}, 2, "both %f and %p");
  expect({"--unknown", "maybe"}, 2, "committed");
  expect({"--undo", "--hints"}, 2, "do not go");
  EXPECT_EQ(Clogfs({"check", "--from", folder}).exit_code, 2);

  rig::Cluster stranger(cluster().postgres(), scratch_ / "stranger");
  stranger.Initialize();
  expect({"--from", stranger.data()}, 1, "not used. It is of another cluster.");
  remove_all(cluster().WalFolder() / "000000010000000000000001");
  expect({"--from", stranger.WalFolder(), "--allow-stale"}, 1, "is of another cluster");
  expect({"--restore-command", "no-such-program %f %p"}, 1, "exited with 127");
  expect({"--restore-command", "echo no %f for 100%%; test -e %p"}, 1,
         "no 000000010000000000000001 for 100%");
}

TEST_P(Rescuing, ADeepCheckFindsAnOldOrFlippedFileAndPassesASoundOne) {
  const Bytes old_file = ReadFile(XactSegment());
  cluster().KeepWal();
  cluster().Start();
  const Workload workload(cluster(), "a");
  const Path backup = Backup("backup");
  const std::string xid = CommitHintedRows("late");
  const auto deep = [&](int exit_code, const Path& folder) {
    Names findings;
    const json report = Ask({"check", "--deep"}, exit_code, folder);
    for (const json& one : report.at("findings"))
      findings.push_back(one.value("kind", "") + " " + one.value("file", ""));
    return findings;
  };
  EXPECT_EQ(deep(0, data()), Names{});
  EXPECT_EQ(deep(0, backup), Names{});
  cluster().Stop();
  const Listing good = Slrus();

  WriteFile(XactSegment(), old_file);
  FlipBit(data() / FirstFile(Members()), 8);
  EXPECT_EQ(Findings(0), Names{});
  EXPECT_EQ(deep(1, data()),
            (Names{"stale " + XactFile("0000"), "contradicted " + FirstFile(Members())}));
  const json answer = Ask({"explain", xid}, 1);
  EXPECT_EQ(answer.at("status"), "committed");
  EXPECT_EQ(answer.at("sources"), json::array({cluster().WalFolder().filename()}));
  EXPECT_EQ(Ask({"repair", "--apply"}, 0).at("disagreements").size(), 1U);
  EXPECT_EQ(Differences(good, Slrus()), "");

  WriteFile(backup / XactFile("0000"), old_file);
  Ask({"check", "--deep", "--from", cluster().WalFolder()}, 1, backup);
}

TEST_P(Rescuing, AMultixactIsExplainedAsTheServerDoesWithItsFilesOrWithout) {
  cluster().Start();
  Sql("create table t (id int primary key, n int); insert into t values (1, 1)");
  rig::Connection locker = cluster().Connect();
  locker.Query("begin; select * from t for key share");
  rig::Connection updater = cluster().Connect();
  updater.Query("begin; update t set n = 2");
  const std::string multixact = locker.Value("select xmax from t");
  const std::vector<rig::Row> expected =
      locker.Query("select * from pg_get_multixact_members('" + multixact + "')");
  locker.Query("rollback");
  updater.Query("commit");
  const auto expect_members = [&](int exit_code) {
    const json members = Ask({"explain", "--multixact", multixact}, exit_code).at("members");
    ASSERT_EQ(members.size(), 2U);
    for (size_t i = 0; i < 2; ++i) {
      EXPECT_EQ((rig::Row{members[i].at("xid").dump(), members[i].at("mode")}), expected.at(i));
      EXPECT_EQ(members[i].at("status"), i == 0 ? "aborted" : "committed");
    }
  };
  cluster().Stop();
  expect_members(0);
  RemoveSlrus();
  expect_members(1);
  EXPECT_EQ(Ask({"explain", "--multixact", "999"}, 0).at("status"), "future");
  EXPECT_EQ(Clogfs({"explain", "--multixact", "x"}).exit_code, 2);
  EXPECT_EQ(Clogfs({"explain", "5", "--multixact", "1"}).exit_code, 2);
}

}  // namespace
}  // namespace clogfs::test
