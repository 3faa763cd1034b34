// An error keeps a server from starting, so nothing that administrators do in the ordinary way may
// cause one. On each version.

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/entries.h"
#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

class NoFalseAlarm : public Audit {
 protected:
  void ExpectNoError(const char* when, const rig::Cluster& which) {
    SCOPED_TRACE(when);
    Ask({"check"}, 0, which.data());
  }

  // It may be stopped in any way, or be a backup.
  void ExpectNoErrorThroughARestart(rig::Cluster& which) {
    ExpectNoError("before the start", which);
    which.Start();
    ExpectNoError("once started", which);
    which.Connect().Query("select txid_current(); checkpoint");
    ExpectNoError("after a checkpoint", which);
    which.Stop();
    ExpectNoError("after a clean stop", which);
  }

  // Brings all counters just past the ends of their first segments.
  void StartWithSegmentsToTruncate() {
    FastForward(kXidsPerSegment - 500);
    Plant(PageHolding(Offsets(), 65534).segment, Bytes(kSegmentBytes, '\0'));
    Plant({Members(), 0}, Bytes(kSegmentBytes, '\0'));
    ResetWal({"-m", "65534,65534", "-O", "52348"});
    cluster().Configure({{"wal_log_hints", "on"}});
    cluster().Start();
    Freeze({"template0"});
    Workload(cluster(), "a").CommitPrepared(cluster());
    Burn(1000);
  }

  // Leaves a transaction open that has taken a whole page of XIDs, which a checkpoint wrote blank.
  rig::Connection OpenAHugeTransaction() {
    Burn(1);
    rig::Connection session = cluster().Connect();
    session.Query("begin; " + Subtransactions(kXidsPerPage + 1000));
    cluster().Connect().Query("checkpoint");
    return session;
  }

  static void AwaitReplay(const rig::Cluster& primary, const rig::Cluster& standby) {
    const std::string xid = primary.Connect().Value("insert into burnt values (0) returning xmin");
    ASSERT_TRUE(Eventually([&] {
      return standby.Connect().Number("select count(*) from burnt where xmin::text = '" + xid +
                                      "'") > 0;
    }));
  }
};

CLOGFS_ON_EACH_VERSION(NoFalseAlarm);

TEST_P(NoFalseAlarm, AfterATruncationAndACrash) {
  StartWithSegmentsToTruncate();
  cluster().Connect().Query("checkpoint");
  Freeze();
  ASSERT_EQ(NamesIn(Xact()), Names{"0001"});
  cluster().Kill();
  ExpectNoErrorThroughARestart(cluster());
  cluster().Start();
  ForgetOldWal();
  cluster().Stop();
  ExpectNoError("with the truncation gone from the WAL", cluster());
  remove(Xact() / "0001");
  EXPECT_TRUE(Mentions(testing::PrintToString(Findings(1)), "missing " + XactFile("0001")));
}

TEST_P(NoFalseAlarm, AfterATruncationThatLeavesNoFileAndACrash) {
  StartWithSegmentsToTruncate();
  Freeze();
  ASSERT_EQ(NamesIn(Xact()), Names{}) << "the newest page is only in memory";
  ExpectNoError("under the server", cluster());
  cluster().Kill();
  ExpectNoErrorThroughARestart(cluster());
}

TEST_P(NoFalseAlarm, AfterATruncationOfCommitTimestampsAloneAndACrash) {
  constexpr Xid kTimesPerSegment = 819 * kPagesPerSegment;
  FastForward(kTimesPerSegment - 500);
  cluster().Configure({{"wal_writer_delay", "10s"}});
  cluster().Start();
  Burn(2000);
  Freeze({"postgres", "template0"});
  cluster().Connect().Query("checkpoint");
  Freeze({"template1"});
  cluster().Kill();
  ASSERT_EQ(NamesIn(Folder(Slru::kCommitTs)), Names{"0001"});
  ExpectNoErrorThroughARestart(cluster());
}

TEST_P(NoFalseAlarm, AfterATruncationAFailoverAndARewind) {
  StartWithSegmentsToTruncate();
  cluster().KeepWal();
  cluster().Stop();
  cluster().Start();
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  ExpectNoError("in a backup", standby);
  standby.Start();
  Freeze();
  AwaitReplay(cluster(), standby);
  ASSERT_EQ(NamesIn(standby.data() / Xact().filename()), Names{"0001"});
  ExpectNoError("on a standby", standby);
  rig::Cluster second(cluster().postgres(), scratch_ / "second");
  second.InitializeAsStandbyOf(standby);
  ExpectNoError("in a backup of a standby", second);
  second.Start();
  ExpectNoError("on a standby of a standby", second);
  second.Kill();
  ExpectNoError("after its crash", second);

  Promote(standby);
  ExpectNoError("after a promotion", standby);
  Burn(1000);
  cluster().Stop();
  standby.Connect().Query("insert into burnt values (0); checkpoint");
  ExpectNoError("after its first checkpoint", standby);
  rig::RunOrThrow(standby.Tool("pg_rewind", {"-D", data(), "--source-server", "dbname=postgres"}));
  ExpectNoError("after pg_rewind", cluster());
  cluster().Follow(standby);
  cluster().Start();
  AwaitReplay(standby, cluster());
  ExpectNoError("on the rewound standby", cluster());
  cluster().Stop();
  ExpectNoError("after its clean stop", cluster());
  standby.Kill();
  ExpectNoErrorThroughARestart(standby);
}

TEST_P(NoFalseAlarm, WhileAHugeTransactionCommitsAndAfterARecoveryThatStopsShortOfIt) {
  FastForward(kXidsPerPage - 500);
  cluster().KeepWal();
  // The server then keeps the pages in memory.
  cluster().Configure({{"shared_buffers", "16MB"}});
  cluster().Start();
  rig::Connection huge = OpenAHugeTransaction();
  rig::Cluster restored(cluster().postgres(), scratch_ / "restored");
  rig::RunOrThrow({{"mv", Backup("backup"), restored.data()}});
  const std::string top = huge.Value("select txid_current()");
  huge.Query("commit");
  // Copying a table's file writes its pages out, hints and all, with no checkpoint.
  rig::MakeClusterFolder(scratch_ / "tablespace");
  huge.Query(fmt::format("create tablespace s location '{}'", (scratch_ / "tablespace").native()));
  huge.Query("select count(*) from burnt");
  huge.Query("alter table burnt set tablespace s");
  ASSERT_TRUE(ReadFile(Xact() / "0000").substr(kPageBytes, kPageBytes) == Bytes(kPageBytes, '\0'));
  EXPECT_EQ(Findings(0), Names{"blank " + XactFile("0000")});
  huge.Query(version() < kPostgres10 ? "select pg_switch_xlog()" : "select pg_switch_wal()");
  cluster().Kill();
  ExpectNoError("after a crash", cluster());
  // As the server may leave it, between the commit's record and its last status.
  WriteAt(Xact() / "0000", kPageBytes, Bytes(kPageBytes, '\xFF'));
  ExpectNoError("after a crash within the commit", cluster());

  restored.ConfigureRecovery(
      {{"restore_command", "cp " + cluster().WalFolder().native() + "/%f %p"},
       {"recovery_target_xid", top},
       {"recovery_target_inclusive", "off"},
       {"recovery_target_action", "promote"}});
  ExpectNoError("before a recovery to a target", restored);
  restored.Start();
  ASSERT_TRUE(
      Eventually([&] { return restored.Connect().Value("select pg_is_in_recovery()") == "f"; }));
  EXPECT_EQ(restored.Connect().Number("select count(*) from burnt"), 1);
  restored.Stop();
  EXPECT_EQ(Findings(0, restored.data()), Names{"blank " + XactFile("0000")});
  ExpectNoErrorThroughARestart(cluster());
}

TEST_P(NoFalseAlarm, InABackupThatMissedAFileMadeWhileItWasTaken) {
  constexpr Xid kTimesPerSegment = 819 * kPagesPerSegment;
  FastForward(kTimesPerSegment - 500);
  cluster().KeepWal();
  cluster().Start();
  Burn(1);
  const Path backup = Backup("backup");
  Burn(kTimesPerSegment + 1000);
  cluster().Connect().Query("checkpoint");
  for (const char* late : {"pg_commit_ts/0000", "pg_commit_ts/0002", "global/pg_control"}) {
    rig::RunOrThrow({{"cp", "-a", data() / late, backup / late}});
  }
  EXPECT_TRUE(Mentions(testing::PrintToString(Findings(0, backup)), "unsettled pg_commit_ts/0001"));
}

TEST_P(NoFalseAlarm, AfterARestoreDiscardsACommitThatTheStateHasRecorded) {
  FastForward(kXidsPerPage - 500);
  cluster().KeepWal();
  const Path snapshot = scratch_ / "snapshot";
  {
    const VisibleMount mount(data());
    cluster().Start();
    rig::Connection huge = OpenAHugeTransaction();
    rig::RunOrThrow({{"rsync", "-a", "--exclude=pgsql_tmp*", "--exclude=postmaster.pid",
                      data() / "", snapshot}});
    huge.Query("commit");
    EXPECT_TRUE(BecomesProtected(mount));
    cluster().Stop();
  }
  rig::RunOrThrow({{"rsync", "-aI", "--delete", "--exclude=pgsql_tmp*", snapshot / "", data()}});
  ExpectNoError("once restored", cluster());
  cluster().Start();
  // This takes the WAL past the place of the discarded checkpoint.
  cluster().Connect().Query("create table t as select generate_series(1, 20000)");
  cluster().Stop();
  EXPECT_EQ(Findings(0), Names{"blank " + XactFile("0000")});
}

TEST_P(NoFalseAlarm, AfterPgResetwalThrowsAwayCommitsThatRowsTellOf) {
  FastForward(kXidsPerPage - 500);
  cluster().Start();
  Burn(2000);
  cluster().Connect().Query("select count(*) from burnt");
  rig::MakeClusterFolder(scratch_ / "tablespace");
  cluster().Connect().Query(
      fmt::format("create tablespace s location '{}'", (scratch_ / "tablespace").native()));
  cluster().Connect().Query("alter table burnt set tablespace s");
  cluster().Kill();
  remove(data() / "postmaster.pid");
  ResetWal({"-f", "-x", std::to_string(kXidsPerSegment)});
  ExpectNoErrorThroughARestart(cluster());

  for (int start = 0; start < 2; ++start) {
    const VisibleMount mount(data());
    cluster().Start();
    ForgetOldWal();
    cluster().Stop();
  }
  ExpectNoError("with the reset gone from the WAL", cluster());
}

TEST_P(NoFalseAlarm, WhenAStandbysControlFileIsAheadOfItsRestartpoint) {
  FastForward(kXidsPerPage - 500);
  cluster().KeepWal();
  cluster().Start();
  Burn(1);
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  standby.Start();
  Burn(1000);
  // Replaying a drop makes the standby write pg_control, with the last checkpoint's next XID.
  for (const char* statement : {"checkpoint", "create table t (n int)", "drop table t"}) {
    cluster().Connect().Query(statement);
  }
  AwaitReplay(cluster(), standby);
  standby.Kill();
  const Bytes control = ReadFile(standby.data() / "global/pg_control");
  ASSERT_GT(ParseControlFile(control, version()).value().next_xid, kXidsPerPage);

  const Path file = standby.data() / XactFile("0000");
  const Bytes first_page = ReadFile(file).substr(0, kPageBytes);
  resize_file(file, 0);
  Ask({"check"}, 1, standby.data());
  WriteFile(file, first_page);  // As a power cut can leave it.
  ExpectNoError("after the cut", standby);
  const VisibleMount mount(standby.data());
  standby.Start();
  AwaitReplay(cluster(), standby);
  standby.Stop();
}

TEST_P(NoFalseAlarm, AfterAStandbyHasRemovedItsCommitTimestampsAndIsPromoted) {
  cluster().KeepWal();
  cluster().Start();
  Burn(3000);
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  const VisibleMount mount(standby.data());
  standby.Start();
  ASSERT_TRUE(BecomesProtected(mount));
  cluster().Stop();
  cluster().Configure({{"track_commit_timestamp", "off"}});
  cluster().Start();
  Burn(3000);
  AwaitReplay(cluster(), standby);
  standby.StopImmediately();
  standby.Start();
  AwaitReplay(cluster(), standby);
  standby.Stop();
  standby.Start();
  Promote(standby);
  standby.Connect().Query("insert into burnt values (0); checkpoint");
  standby.StopImmediately();
  ExpectNoErrorThroughARestart(standby);
}

TEST_P(NoFalseAlarm, AfterPgResetwalMovesAnyCounter) {
  // Up to 13, to skip multixacts does harm if a row needs the last one. revival_test.cc has that.
  const auto lock_a_row_and_stop = [&] {
    cluster().Connect().Query(
        "create table if not exists locked as select 1 n; commit; begin;"
        "select n from locked for share; savepoint s; select n from locked for update; commit");
    cluster().Stop();
  };
  cluster().Start();
  Workload(cluster(), "a").CommitPrepared(cluster());
  lock_a_row_and_stop();
  const auto zero_filled = [&](Slru slru, SegmentNumber number) {
    Plant({slru, number}, Bytes(kSegmentBytes, '\0'));
  };
  zero_filled(Slru::kXact, 2);
  zero_filled(Offsets(), PageHolding(Offsets(), 140000).segment.number);
  zero_filled(Members(), 2);
  int round = 0;
  for (const Names& options :
       std::vector<Names>{{"-x", "98304"},
                          {"-x", "2500000", "-e", "2"},
                          {"-m", "65536,1", "-O", "52352"},
                          {"-m", "140000,1", "-O", "110000"},
                          {"-x", "5242880", "-c", "3,9000000"},
                          {"-l", "000000050000000100000007", "-o", "90000"}}) {
    SCOPED_TRACE(testing::PrintToString(options));
    ResetWal(options);
    ExpectNoError("before the start", cluster());
    cluster().Start();
    Workload(cluster(), fmt::format("w{}", ++round)).CommitPrepared(cluster());
    lock_a_row_and_stop();
    ExpectNoError("after a clean stop", cluster());
  }
}

// Up to the minor releases of 2021, pg_upgrade makes up an oldest XID.
TEST_P(NoFalseAlarm, AfterPgUpgradeNorOneOfXidSpace) {
  StartWithSegmentsToTruncate();
  Freeze();
  cluster().Connect().Query(
      "update pg_database set datallowconn = false where datname = 'template0'");
  CommitHintedRows("kept");
  cluster().Stop();
  rig::Cluster upgraded(cluster().postgres(), scratch_ / "new");
  upgraded.Initialize();
  upgraded.Configure({{"autovacuum", "off"}, {"fsync", "off"}, {"track_commit_timestamp", "on"}});
  const std::string bin = Path(cluster().postgres().Tool("postgres")).parent_path();
  rig::Launch upgrade =
      upgraded.Tool("pg_upgrade", {"-b", bin, "-B", bin, "-d", data(), "-D", upgraded.data()});
  upgrade.directory = scratch_ / "new";
  upgrade.environment = {std::string("PGUSER=") + rig::kSuperuser};
  rig::RunOrThrow(upgrade);
  EXPECT_EQ(Findings(0, upgraded.data()), Names{}) << ClogfsOn(upgraded.data(), {"check"}).out;
  EXPECT_LT(Ask({"status"}, 3, upgraded.data()).at("xid_space_used"), 0.001);

  const Path file = upgraded.data() / XactFile("0001");
  const Bytes good = ReadFile(file);
  WriteFile(file, Bytes(good.size(), '\0'));
  EXPECT_EQ(Findings(1, upgraded.data()), Names{"zeroed " + XactFile("0001")});
  WriteFile(file, good);
  ExpectNoErrorThroughARestart(upgraded);
}

}  // namespace
}  // namespace clogfs::test
