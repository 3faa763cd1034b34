// Clusters that cannot start, or whose counters would destroy rows. Each is first seen to be so
// without clogfs.

#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/slru_entry.h"
#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

class Reviving : public Covering {
 protected:
  // 100 rows with no hints, and 100 more that were rolled back.
  void StartAndWrite() {
    if (!cluster().Running()) cluster().Start();
    Sql("create table if not exists t (n int primary key)");
    Sql("insert into t select generate_series(1, 100)");
    Sql("begin; insert into t select generate_series(101, 200); rollback");
  }

  void EmptyWal() {
    for (const std::string& name : NamesIn(cluster().WalFolder()))
      remove_all(cluster().WalFolder() / name);
  }

  // On a copy, since a start can do harm.
  std::optional<std::string> NativeAnswer(const std::string& query) {
    const ScratchFolder home(scratch_.path());
    rig::Cluster twin(cluster().postgres(), home / "twin");
    twin.InitializeAsCopyOf(cluster());
    twin.Launch();
    try {
      if (!twin.AwaitConnections()) return std::nullopt;
      rig::Connection session = twin.Connect();
      session.set_patience(std::chrono::seconds(2));
      return session.Value(query);
    } catch (const rig::SqlError&) {
      return std::nullopt;
    }
  }

  Listing Files() const {
    Listing files = ListTree(data());
    std::erase_if(files, [](const auto& one) {
      return Mentions(one.first, "pgsql_tmp.clogfs") || one.first.ends_with("archive_status") ||
             one.first.ends_with("summaries") || one.first.ends_with("pg_wal") ||
             one.first.ends_with("pg_xlog");
    });
    return files;
  }

  // The plan changes nothing, and the cure can be undone.
  json Cure(Names options = {}) {
    options.insert(options.begin(), "repair");
    const Listing before = Files();
    const json plan = Report(options, 0);
    EXPECT_EQ(Differences(before, Files()), "");
    options.emplace_back("--apply");
    EXPECT_EQ(Actions(Report(options, 0)), Actions(plan));
    Report({"repair", "--undo", "--apply"}, 0);
    EXPECT_EQ(Differences(before, Files()), "");
    Report(options, 0);
    return plan;
  }

  // Also once the server has given out as many XIDs again, and frozen everything.
  void ExpectRows(const std::string& rows) {
    ExpectNoAlarm("after the cure");
    cluster().Start();
    for (int i = 0; i < 20; ++i) Sql("select txid_current()");
    EXPECT_EQ(Value(kCountRows), rows);
    Sql("insert into t values (-1)");
    Freeze({"template1", "postgres"});
    cluster().Stop();
    ExpectNoAlarm("after a server has run");
  }

  void ResetBlindly() {
    remove(data() / "postmaster.pid");
    ResetWal({"-f"});
  }

  const Names kControlCure = {"control global/pg_control"};
  const Names kCountersCure = {"counters global/pg_control"};
};

TEST_P(Reviving, LostWalComesBackFromTheArchive) {
  const Path archive = Archive("archive", true);
  StartAndWrite();
  // More than are kept from the plan, so that some are fetched again.
  for (int i = 0; i < 4; ++i) SwitchWal();
  Sql("insert into t values (300)");
  const std::string last = SwitchWal();
  ASSERT_TRUE(Eventually(
      [&] { return exists(cluster().WalFolder() / "archive_status" / (last + ".done")); }));
  cluster().StopImmediately();
  remove_all(cluster().WalFolder());
  EXPECT_EQ(NativeAnswer(kCountRows), std::nullopt);
  EXPECT_EQ(At(Report({"check"}, 1), "/ok"), false);
  EXPECT_TRUE(Mentions(Told({"repair", "--apply"}, 1), "--accept-loss"));

  const json plan =
      Cure({"--restore-command", fmt::format("gunzip < '{}/%f.gz' > %p", archive.native())});
  EXPECT_EQ(At(plan, "/steps/0/action"), "wal");
  EXPECT_TRUE(Mentions(TextAt(plan, "/steps/0/message"), "Any later commit is lost"));
  ExpectRows("101");
}

TEST_P(Reviving, ASegmentThatIsCutShortIsTakenFromASourceThatHasMore) {
  StartAndWrite();
  cluster().StopImmediately();
  const Path whole = scratch_ / "whole";
  rig::RunOrThrow({{"cp", "-a", cluster().WalFolder(), whole}});
  for (const std::string& name : NamesIn(whole)) {
    if (name.size() == 24) resize_file(cluster().WalFolder() / name, 2 * kPageBytes);
  }
  EXPECT_EQ(NativeAnswer(kCountRows), std::nullopt);
  Cure({"--from", whole});
  ExpectRows("100");
}

TEST_P(Reviving, AfterACleanStopLostWalCostsNothing) {
  StartAndWrite();
  cluster().Stop();
  EmptyWal();
  EXPECT_EQ(NativeAnswer(kCountRows), std::nullopt);
  EXPECT_EQ(Actions(Cure()), kCountersCure);
  ExpectRows("100");
}

TEST_P(Reviving, WalThatReplayNeedsIsGivenUpOnlyIfTheLossIsAccepted) {
  cluster().Configure({{"shared_buffers", "1MB"}});
  StartAndWrite();
  Sql("create table calm as select 1; create table busy (n int); checkpoint");
  Sql("insert into busy select generate_series(1, 100000)");
  cluster().StopImmediately();
  EmptyWal();
  const Listing before = Files();
  const std::string refusal = Told({"repair", "--apply"}, 1);
  EXPECT_TRUE(Mentions(refusal, R"(may be inconsistent, and so may any index: "public"."busy")"));
  EXPECT_FALSE(Mentions(refusal, "calm"));
  EXPECT_EQ(Differences(before, Files()), "");
  Cure({"--accept-loss"});
  ExpectRows("100");
  EXPECT_EQ(Answer("select count(*) from busy"), "0") << "its XID was given out again";
}

TEST_P(Reviving, PgControlIsMadeAgainHoweverItWasLost) {
  StartAndWrite();
  Sql("create unlogged table u as select 7");
  cluster().Stop();
  const ControlFile right = ParseControlFile(ReadFile(Control()), version()).value();
  const std::vector<std::function<void()>> losses = {
      [&] { remove(Control()); }, [&] { WriteFile(Control(), ""); },
      [&] { WriteFile(Control(), Bytes(kPageBytes, '\0')); }, [&] { FlipBit(Control(), 70); }};
  for (const auto& lose : losses) {
    lose();
    EXPECT_TRUE(Mentions(Told({"check"}, 4), "clogfs repair -D"));
    EXPECT_EQ(Actions(Cure()), kControlCure);
    const ControlFile made = ParseControlFile(ReadFile(Control()), version()).value();
    EXPECT_EQ(std::tie(made.system_id, made.checkpoint, made.next_xid, made.has_data_checksums,
                       made.state),
              std::tie(right.system_id, right.checkpoint, right.next_xid, right.has_data_checksums,
                       right.state));
  }
  EXPECT_EQ(Answer("table u"), "7");
  ExpectRows("100");
}

TEST_P(Reviving, AfterACrashTheNewPgControlHasTheWalReplayed) {
  StartAndWrite();
  cluster().StopImmediately();
  remove(Control());
  const json plan = Cure();
  EXPECT_EQ(Actions(plan), kControlCure);
  EXPECT_TRUE(Mentions(TextAt(plan, "/verified"), "replayed the WAL")) << plan.at("doubts");
  ExpectRows("100");
}

TEST_P(Reviving, AProtectedClusterGetsItsOwnPgControlBackAndKeepsItsCopy) {
  Protect();
  const Bytes right = ReadFile(Control());
  remove(Control());
  remove(data() / "postmaster.opts");
  EXPECT_TRUE(Mentions(TextAt(Cure(), "/steps/0/message"), "clogfs's copy"));
  EXPECT_TRUE(ReadFile(Control()) == right);
  EXPECT_EQ(At(Report({"check"}, 0), "/checksums_verified"), true);
}

TEST_P(Reviving, ACopyThatAServerHasOutrunDoesNotHideItsCommits) {
  Protect();
  StartAndWrite();
  cluster().StopImmediately();
  remove(Control());
  Cure();
  ExpectRows("100");
}

TEST_P(Reviving, AStandbyGoesBackToACheckpointThatItsPagesHaveReached) {
  cluster().KeepWal();
  cluster().Start();
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  standby.Start();
  StartAndWrite();
  Sql("checkpoint");
  standby.CatchUpWith(cluster());
  standby.StopImmediately();
  remove(standby.data() / kControlFilePath);
  EXPECT_EQ(Actions(Report({"repair", "--apply"}, 0, standby.data())), kControlCure);
  standby.Start();
  Sql("insert into t values (300)");
  standby.CatchUpWith(cluster());
  EXPECT_EQ(standby.Connect().Value(kCountRows), "101");
}

TEST_P(Reviving, ABackupGoesByItsLabelAndNeedsABindir) {
  StartAndWrite();
  rig::Cluster restored(cluster().postgres(), scratch_ / "home2", Backup("backup"));
  remove(restored.data() / kControlFilePath);
  EXPECT_TRUE(Mentions(Told({"repair"}, 1, restored.data()), "--bindir DIR"));
  Report({"repair", "--apply", "--bindir", cluster().postgres().bindir / ""}, 0, restored.data());
  restored.Start();
  EXPECT_EQ(restored.Connect().Value(kCountRows), "100");
}

TEST_P(Reviving, WithNeitherWalNorPgControlTheFilesAndRowsGiveTheCounters) {
  StartAndWrite();
  cluster().Stop();
  EmptyWal();
  remove(Control());
  EXPECT_TRUE(Mentions(Told({"repair", "--apply"}, 1), "--accept-loss"));
  EXPECT_EQ(Actions(Cure({"--accept-loss"})), kCountersCure);
  ExpectRows("100");
}

TEST_P(Reviving, AnArchiveGivesBothBackThoughPgXactIsMadeUp) {
  const Path archive = Archive("archive");
  StartAndWrite();
  Sql("checkpoint");
  const std::string last = SwitchWal();
  ASSERT_TRUE(Eventually(
      [&] { return exists(cluster().WalFolder() / "archive_status" / (last + ".done")); }));
  cluster().StopImmediately();
  EmptyWal();
  remove(Control());
  WriteFile(XactSegment(), Bytes(kSegmentBytes, kFourCommits));
  const Listing before = Files();
  EXPECT_EQ(Actions(Report({"repair", "--apply", "--from", archive}, 0)).size(), 3U);
  Report({"repair", "--undo", "--apply"}, 0);
  EXPECT_EQ(Differences(before, Files()), "");
  Report({"repair", "--apply", "--from", archive}, 0);
  ExpectRows("100");
}

TEST_P(Reviving, AGuessedPgControlIsRefusedAndItsCountersAreSet) {
  StartAndWrite();
  cluster().Stop();
  WriteFile(Control(), "");
  ResetBlindly();
  EXPECT_NE(NativeAnswer(kCountRows), "100");
  EXPECT_TRUE(Finds(Report({"check"}, 1), "error counters", "the next XID is 3,"));
  EXPECT_TRUE(Mentions(rig::Run({{rig::ClogfsBinary(), "run", "-D", data(), "--", "true"}}).err,
                       "counters"));
  EXPECT_EQ(Actions(Cure()), kCountersCure);
  ExpectRows("100");
}

TEST_P(Reviving, AResetAfterACrashGivesOutNoUsedXid) {
  cluster().Configure({{"shared_buffers", "1MB"}});
  StartAndWrite();
  Sql("create table busy (n int); checkpoint");
  Sql("begin; insert into busy select generate_series(1, 100000); rollback");
  cluster().StopImmediately();
  ResetBlindly();
  EXPECT_NE(NativeAnswer("select txid_current(); commit; select count(*) from busy"), "0");
  EXPECT_TRUE(Finds(Report({"check"}, 1), "error counters"));
  Cure();
  ExpectRows("100");
  EXPECT_EQ(Answer("select count(*) from busy"), "0");
}

TEST_P(Reviving, MultixactsThatWereGuessedByTheManualAreSetToTheTrueOnes) {
  StartAndWrite();
  for (int n = 1; n <= 20; ++n) {
    Sql(
        fmt::format("begin; select from t where n = {0} for share; savepoint s; update t set n = n "
                    "where n = {0}; commit",
                    n));
  }
  cluster().Stop();
  const ControlFile right = ParseControlFile(ReadFile(Control()), version()).value();
  const bool writes_offsets_ahead =
      GetEntry(Offsets(), ReadFile(data() / FirstFile(Offsets())), right.next_multixact).main != 0;
  ResetWal({"-m", "65536,1", "-O", "52352"});
  if (writes_offsets_ahead) {
    Report({"check", "--deep"}, 0);
    return;
  }
  EXPECT_NE(NativeAnswer(kCountRows), "100");
  EXPECT_TRUE(Finds(Report({"check"}, 1), "error counters",
                    fmt::format("must be {}", right.next_multixact)));
  Cure();
  EXPECT_EQ(ParseControlFile(ReadFile(Control()), version()).value().next_member,
            right.next_member);
  ExpectRows("100");
}

TEST_P(Reviving, AResetThatDidNoHarmIsNoError) {
  StartAndWrite();
  cluster().Stop();
  ResetBlindly();
  ExpectNoAlarm("after pg_resetwal");
  const json report = Report({"repair"}, 0);
  EXPECT_EQ(Actions(report), Names());
  EXPECT_TRUE(Mentions(TextAt(report, "/doubts/0/message"), "pg_resetwal"));
}

TEST_P(Reviving, ThePlansCommandCanBePastedAndHasItsSources) {
  StartAndWrite();
  cluster().StopImmediately();
  const Path whole = scratch_ / "it's whole";
  rename(cluster().WalFolder(), whole);
  rig::MakeClusterFolder(cluster().WalFolder());
  EXPECT_TRUE(Mentions(TextAt(Report({"check", "--deep", "--from", whole}, 1), "/findings/0/hint"),
                       "--from " + ShellWord(whole)));
  const std::string plan = Told({"repair", "--from", whole}, 0);
  const size_t at = plan.find("    clogfs repair");
  rig::RunOrThrow({{"sh", "-c", "PATH=$0:$PATH; " + plan.substr(at, plan.find('\n', at) - at),
                    rig::ClogfsBinary().parent_path()}});
  ExpectRows("100");
}

CLOGFS_ON_EACH_VERSION(Reviving);

}  // namespace
}  // namespace clogfs::test
