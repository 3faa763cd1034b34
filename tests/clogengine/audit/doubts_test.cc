// Where the evidence allows two answers, the commands say so and name the rows.

#include <optional>

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

class CannotTell : public Covering {
 protected:
  void ExpectADoubtAbout100Rows() {
    const json report = Report({"check", "--deep"}, 1);
    const json impact = Report({"impact"}, 1);
    const Listing before = Slrus();
    const json refusal = Report({"repair", "--apply"}, 1);
    EXPECT_EQ(Differences(before, Slrus()), "");
    EXPECT_TRUE(Finds(report, "error doubtful", "cannot tell"));
    for (const json& one : {report, impact, refusal}) {
      EXPECT_EQ(At(TableIn(one, "t"), "/rows"), 100);
    }
  }

  // Crashes with 100 rows on disk whose transaction has not ended. Returns its XID.
  std::string CrashAfter100RowsAnd(const std::string& statement) {
    StartWithAnEmptyTable();
    rig::Connection session = cluster().Connect();
    std::string xid = session.Value(fmt::format("begin; {} returning xmin", kInsert100));
    session.Query(statement);
    Sql("checkpoint");
    CommitHintedRows("later");
    cluster().Kill();
    ExpectNoAlarm("before the bit is flipped");
    return xid;
  }

  void ExpectAPreparedTransactionToSurvive(Bits flipped) {
    SetBits(CrashAfter100RowsAnd("prepare transaction 'p'"), flipped);
    ExpectADoubtAbout100Rows();
    Report({"repair", "--apply", "--unknown", "aborted"}, 0);
    cluster().Start();
    EXPECT_EQ(Value(kCountRows), "0");
    ASSERT_EQ(Value("select count(*) from pg_prepared_xacts"), "1");
    Sql("commit prepared 'p'");
    EXPECT_EQ(Value(kCountRows), "100");
  }
};

class CannotTellOnce : public CannotTell {};

CLOGFS_ON_EACH_VERSION(CannotTell);
CLOGFS_ON_ONE_VERSION(CannotTellOnce);

TEST_P(CannotTell, AFlippedBitThatCommitsWhatACrashLeftOpenIsNamedWithItsRows) {
  SetBits(CrashAfter100RowsAnd("select"), Bits::kCommitted);
  ExpectADoubtAbout100Rows();
  Report({"repair", "--apply", "--unknown", "aborted"}, 0);
  ExpectNoAlarm("after the repair");
  EXPECT_EQ(Answer(kCountRows), "0");
}

TEST_P(CannotTellOnce, AFlippedBitThatCommitsAPreparedTransactionIsNamedWithItsRows) {
  ExpectAPreparedTransactionToSurvive(Bits::kCommitted);
}

TEST_P(CannotTellOnce, AFlippedBitThatAbortsAPreparedTransactionIsNamedWithItsRows) {
  ExpectAPreparedTransactionToSurvive(Bits::kAborted);
}

TEST_P(CannotTellOnce, AZeroedPageWithNoWitnessIsNamedWithTheRowsThatNeedIt) {
  StartWithAnEmptyTable();
  Commit100Rows();
  StopAndDropOldWal();
  WriteFile(XactSegment(), Bytes(kPageBytes, '\0'));
  ASSERT_FALSE(Finds(Ask({"check"}, 0), "error zeroed"));
  ExpectADoubtAbout100Rows();
  Report({"repair", "--apply", "--unknown", "committed"}, 0);
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(CannotTellOnce, AnOldFileThatNothingRefutesIsAWarningThatLeadsToTheRows) {
  StartWithAnEmptyTable();
  Sql("checkpoint");
  const Bytes old_file = ReadFile(XactSegment());
  const std::string xid = Commit100Rows();
  StopAndDropOldWal();
  EXPECT_FALSE(Finds(Report({"check", "--deep"}, 0), "warning unsure"));
  WriteFile(XactSegment(), old_file);
  EXPECT_TRUE(Finds(Report({"check", "--deep"}, 0), "warning unsure", XactFile("0000")));
  EXPECT_TRUE(Mentions(Told({"explain", xid}, 0), "Nothing else confirms"));
  EXPECT_EQ(At(TableIn(Report({"repair", "--segment", XactFile("0000")}, 1), "t"), "/rows"), 100);
}

TEST_P(CannotTellOnce, AnOldFileThatCameThroughTheMountsIsHeldAgainstTheCopy) {
  VisibleMount mount(data());
  StartWithAnEmptyTable();
  Sql("checkpoint");
  const Bytes old_file = ReadFile(XactSegment());
  const std::string xid = Commit100Rows();
  StopAndDropOldWal();
  WriteFile(XactSegment(), old_file);
  mount.Unmount();
  ExpectADoubtAbout100Rows();
  Told({"explain", xid}, 1);
  Report({"repair", "--segment", XactFile("0000"), "--apply"}, 0);
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(CannotTellOnce, AStaleCopyThatIsAllowedNamesTheRowsThatItLoses) {
  VisibleMount mount(data());
  StartWithAnEmptyTable();
  cluster().Stop();
  mount.Unmount();
  cluster().Start();
  Commit100Rows();
  StopAndDropOldWal();
  remove(XactSegment());
  EXPECT_EQ(At(TableIn(Report({"repair", "--allow-stale", "--apply"}, 0), "t"), "/rows"), 100);
  EXPECT_EQ(Answer(kCountRows), "0");
}

// Idle segments have the same layout, so by position alone the clone's WAL leads into ours.
TEST_P(CannotTellOnce, TheWalOfACloneThatWentItsOwnWayProvesNothing) {
  StartWithAnEmptyTable();
  cluster().Stop();
  rig::Cluster clone(cluster().postgres(), scratch_ / "clone");
  clone.InitializeAsCopyOf(cluster());
  clone.KeepWal();
  const auto live = [&](rig::Cluster& one, const std::string& work, int idle_segments) {
    one.Start();
    one.Connect().Query(work);
    for (int i = 0; i < idle_segments; ++i) {
      one.Connect().Query(version() < kPostgres10 ? "select pg_switch_xlog()"
                                                  : "select pg_switch_wal()");
      one.Connect().Query("checkpoint");
    }
    one.Stop();
  };
  live(clone, "begin; insert into t values (0); rollback; select txid_current()", 6);
  live(cluster(), kInsert100, 3);
  // As its archive would be, if it had been stopped sooner.
  const Path archive = scratch_ / "archive";
  rig::MakeClusterFolder(archive);
  for (const std::string& name : NamesIn(clone.WalFolder())) {
    if (name.size() != 24 || exists(cluster().WalFolder() / name)) continue;
    copy_file(clone.WalFolder() / name, archive / name);
    rig::GiveToClusterUser(archive / name);
  }

  for (const Path& source : {clone.data(), archive}) {
    EXPECT_TRUE(Finds(Report({"check", "--deep", "--from", source}, 0), "warning unread",
                      "another line of history"))
        << source;
    EXPECT_EQ(At(Report({"repair", "--apply", "--from", source}, 0), "/steps"), json::array());
  }
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(CannotTellOnce, AZeroedPageThatNoRowNeedsIsNoError) {
  StartWithAnEmptyTable();
  Commit100Rows();
  Sql("vacuum freeze t");
  StopAndDropOldWal();
  WriteFile(XactSegment(), Bytes(kPageBytes, '\0'));
  ExpectNoAlarm("with every row frozen");
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(CannotTellOnce, ARepairThatRestsOnHintsAloneNamesTheirTables) {
  StartWithAnEmptyTable();
  Sql(fmt::format("begin; {}; rollback", kInsert100));
  cluster().Stop();
  WriteFile(XactSegment(), Bytes(kSegmentBytes, kFourCommits));
  cluster().Start();
  ASSERT_EQ(Value(kCountRows), "100");
  StopAndDropOldWal();
  remove(XactSegment());

  const std::string text = Told({"repair"}, 0);
  const json report = Report({"repair", "--apply"}, 0);
  EXPECT_TRUE(exists(XactSegment()));
  EXPECT_TRUE(Mentions("\n" + text, "\ncannot tell: "));
  EXPECT_EQ(TextAt(report, "/doubts/0/file"), XactFile("0000"));
  EXPECT_TRUE(Mentions(TextAt(report, "/doubts/0/message"), R"("public"."t")"));
  EXPECT_NE(TextAt(report, "/doubts/0/hint"), "");
}

TEST_P(CannotTellOnce, ARepairThatTheWalProvesHasNoDoubt) {
  cluster().Start();
  CommitHintedRows("t");
  cluster().Stop();
  remove(XactSegment());
  EXPECT_FALSE(Mentions(Told({"repair"}, 0), "cannot tell"));
  EXPECT_EQ(At(Report({"repair", "--apply"}, 0), "/doubts"), json::array());
}

TEST_P(CannotTell, AnOldFileOfCommitTimesNeverPassesInSilence) {
  cluster().Start();
  CommitHintedRows("early");
  cluster().Stop();
  const std::string file = FirstFile(Slru::kCommitTs);
  const Bytes old_file = ReadFile(data() / file);
  cluster().Start();
  CommitHintedRows("late");
  cluster().Stop();
  const Bytes good = ReadFile(data() / file);
  EXPECT_EQ(At(Report({"check", "--deep"}, 0), "/findings"), json::array());
  WriteFile(data() / file, old_file);

  if (version() < kPostgres11) {
    const json report = Report({"check", "--deep"}, 0);
    EXPECT_TRUE(Finds(report, "warning unsure", file));
    EXPECT_TRUE(Finds(report, "warning unsure", "cannot tell"));
  } else {
    EXPECT_TRUE(Finds(Report({"check", "--deep"}, 1), "error stale", file));
  }
  Report({"repair", "--apply", "--segment", file}, 0);
  EXPECT_TRUE(ReadFile(data() / file) == good);
}

TEST_P(CannotTell, AnXidIsNotPreparedJustBecauseAPreparedTransactionLocksThatOid) {
  FastForward(16300);
  StartWithAnEmptyTable();
  const std::string oid = Value("select 't'::regclass::oid");
  rig::Connection session = cluster().Connect();
  const std::string parent = session.Value("begin; insert into t values (1) returning xmin");
  const std::string child = session.Value("savepoint s; insert into t values (2) returning xmin");
  session.Query("prepare transaction 'p'");
  while (session.Number("select txid_current()") + 1 < std::stoll(oid)) continue;
  ASSERT_EQ(session.Value("begin; insert into t values (3) returning xmin"), oid);
  Sql("checkpoint");
  cluster().Kill();
  cluster().Start();
  if (version() >= kPostgres10) {
    EXPECT_EQ(Value("select txid_status(" + oid + ")"), "aborted");
  }
  StopAndDropOldWal();

  EXPECT_EQ(At(Report({"explain", oid}, 0), "/status"), "aborted");
  for (const std::string& xid : {parent, child}) {
    EXPECT_EQ(At(Report({"explain", xid}, 0), "/status"), "in progress");
  }
}

TEST_P(CannotTellOnce, CheckFindsTheSameAfterAPowerCutWhetherMountedOrNot) {
  if (version() < kPostgres10) return;
  FastForward(kXidsPerSegment - 500);
  std::optional<VisibleMount> mount(data());
  StartWithAnEmptyTable();
  ASSERT_TRUE(BecomesProtected(*mount));
  Sql("checkpoint");
  const Bytes synced = ReadFile(XactSegment());
  Commit100Rows();
  Burn(1000);
  // Reading the other pages evicts the one that has those commits.
  Sql(fmt::format("select txid_status(n * {}) from generate_series(1, 30) n", kXidsPerPage));
  ASSERT_FALSE(ReadFile(XactSegment()) == synced);
  mount->KillDaemon();
  cluster().Kill();
  mount.reset();
  WriteFile(XactSegment(), synced);

  const Names unmounted = Findings(0);
  EXPECT_EQ(unmounted, Names{"unsettled " + XactFile("0000")});
  mount.emplace(data());
  EXPECT_EQ(Findings(0), unmounted) << "while mounted";
  mount.reset();
  EXPECT_EQ(Findings(0), unmounted) << "after an unmount";
  mount.emplace(data());
  EXPECT_EQ(Answer(kCountRows), "100");
  EXPECT_EQ(Findings(0), Names{});
}

}  // namespace
}  // namespace clogfs::test
