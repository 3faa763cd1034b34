// A source that was named and that failed makes the command fail.

#include <csignal>

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

constexpr std::chrono::seconds kTimeToClearUp(3);

class FailedSources : public Covering {
 protected:
  // Only the archive has the commit of the rows of "t". They are frozen, so no row needs it.
  void SetUp() override {
    Covering::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    archive_ = Archive("archive");
    StartWithAnEmptyTable();
    oldest_segment_ = SwitchWal();
    xid_ = Commit100Rows();
    Sql("vacuum freeze t");
    segment_of_commit_ = SwitchWal();
    StopAndDropOldWal();
    rig::MakeClusterFolder(scratch_ / "notes");
  }

  void TearDown() override {
    if (SleeperLives()) kill(Sleeper(), SIGKILL);
    Covering::TearDown();
  }

  static Names Fetching(const Path& folder) {
    return {"--restore-command", fmt::format("cp '{}/%f' %p", folder.native())};
  }

  static Names With(Names command, const Names& options) {
    command.insert(command.end(), options.begin(), options.end());
    return command;
  }

  void ExpectCheckAndRepairToFail(const Names& source) {
    const json report = Report(With({"check", "--deep"}, source), 1);
    remove(XactSegment());
    const std::string before = Fingerprint();
    Report(With({"repair", "--apply"}, source), 1);
    EXPECT_TRUE(Fingerprint() == before) << "repair changed something";
    EXPECT_TRUE(Finds(report, "error source"));
    EXPECT_EQ(At(report, "/coverage/complete"), false);
  }

  void ExpectEveryCommandToFail(const Names& source) {
    Told(With({"explain", xid_}, source), 1);
    ExpectCheckAndRepairToFail(source);
  }

  // It notes where it was to write, and then the PID of a child that sleeps.
  Names Hanging() const {
    return {"--restore-command",
            fmt::format("cd '{}'; echo %f > %p; printf %%s %p > target; sleep 600 & "
                        "echo $! > new; mv new sleeper; wait",
                        (scratch_ / "notes").native())};
  }

  pid_t Sleeper() const { return std::stoi(ReadFile(scratch_ / "notes/sleeper")); }

  bool SleeperLives() const {
    return exists(scratch_ / "notes/sleeper") && kill(Sleeper(), 0) == 0;
  }

  rig::Launch Launching(const Names& arguments) const {
    rig::Launch launch{With(With({rig::ClogfsBinary()}, arguments), {"-D", data()})};
    launch.environment = {"TMPDIR=" + (scratch_ / "notes").native()};
    return launch;
  }

  bool ScratchIsGone() const {
    return !exists(Path(ReadFile(scratch_ / "notes/target")).parent_path());
  }

  void ExpectNoChildToStay() {
    if (!Eventually([&] { return !SleeperLives(); }, kTimeToClearUp)) {
      ADD_FAILURE() << "a child of the restore command lives on";
      rig::KillAndAwait({Sleeper()});
    }
    remove(scratch_ / "notes/sleeper");
  }

  Path archive_;
  std::string xid_;
  std::string oldest_segment_;
  std::string segment_of_commit_;
};

CLOGFS_ON_ONE_VERSION(FailedSources);

TEST_P(FailedSources, ARestoreCommandThatAlwaysGivesOneSegmentFails) {
  ExpectCheckAndRepairToFail(
      {"--restore-command", fmt::format("cp '{}' %p # %f", (archive_ / oldest_segment_).native())});
}

TEST_P(FailedSources, AMistypedRestoreCommandIsNotAnArchiveWithNothingToSay) {
  SetBits(xid_, Bits::kAborted);
  ASSERT_TRUE(
      Finds(Report(With({"check", "--deep"}, Fetching(archive_)), 1), "error contradicted"));
  ExpectEveryCommandToFail(Fetching(scratch_ / "arhcive"));
}

TEST_P(FailedSources, ARestoreCommandThatSucceedsAndWritesNothingHasFailed) {
  ExpectEveryCommandToFail({"--restore-command", "true %f %p"});
}

TEST_P(FailedSources, ARestoreCommandThatBreaksAfterItsFirstSegmentHasFailed) {
  ExpectCheckAndRepairToFail(
      {"--restore-command", fmt::format("test %f != {} || kill -KILL $$; cp '{}/%f' %p",
                                        segment_of_commit_, archive_.native())});
}

TEST_P(FailedSources, ARestoreCommandThatDeliversOnlyAnotherClustersWalHasFailed) {
  rig::Cluster stranger(cluster().postgres(), scratch_ / "stranger");
  stranger.Initialize();
  stranger.KeepWal();
  stranger.Start();
  for (size_t segments = NamesIn(archive_).size(); segments > 0; --segments) {
    stranger.Connect().Query(version() < kPostgres10 ? "select txid_current(), pg_switch_xlog()"
                                                     : "select txid_current(), pg_switch_wal()");
  }
  stranger.Stop();
  ExpectEveryCommandToFail(Fetching(stranger.WalFolder()));
}

TEST_P(FailedSources, AnEmptyFolderHasFailedWhereWalWasNeeded) {
  rig::MakeClusterFolder(scratch_ / "mount point");
  ExpectEveryCommandToFail({"--from", scratch_ / "mount point"});
}

TEST_P(FailedSources, AnArchiveWithASegmentThatMayNotBeReadHasFailed) {
  permissions(archive_ / segment_of_commit_, std::filesystem::perms::none);
  ExpectEveryCommandToFail({"--from", archive_});
}

TEST_P(FailedSources, ABackupWithAFileThatMayNotBeReadHasFailed) {
  rig::Cluster backup(cluster().postgres(), scratch_ / "backup");
  backup.InitializeAsCopyOf(cluster());
  permissions(backup.data() / XactFile("0000"), std::filesystem::perms::none);
  ExpectCheckAndRepairToFail({"--from", backup.data()});
}

TEST_P(FailedSources, AnArchiveThatOnlyLacksItsOldestSegmentsHasNotFailed) {
  for (const std::string& name : NamesIn(archive_)) {
    if (name <= oldest_segment_) remove(archive_ / name);
  }
  for (const Names& source : {Fetching(archive_), Names{"--from", archive_}}) {
    SCOPED_TRACE(source[0]);
    const json report = Report(With({"check", "--deep"}, source), 0);
    EXPECT_EQ(At(Report(With({"explain", xid_}, source), 0), "/status"), "committed");
    remove(XactSegment());
    Report(With({"repair", "--apply"}, source), 0);
    EXPECT_EQ(At(report, "/coverage/complete"), true);
  }
}

TEST_P(FailedSources, ARestoreCommandThatHangsIsEndedWithItsChildrenAndReported) {
  for (const Names& command :
       std::vector<Names>{{"check", "--deep"}, {"explain", xid_}, {"repair", "--apply"}}) {
    SCOPED_TRACE(command[0]);
    const Path log = scratch_ / (command[0] + ".log");
    rig::Process clogfs(Launching(With(With(command, Hanging()), {"--restore-timeout", "1"})), log);
    ASSERT_TRUE(Eventually([&] { return !clogfs.Running(); }, std::chrono::seconds(30)));
    ASSERT_EQ(clogfs.Wait(), 1) << ReadFile(log);
    EXPECT_TRUE(ScratchIsGone());
    ExpectNoChildToStay();
    EXPECT_TRUE(Mentions(ReadFile(log), "restore command"));
  }
}

TEST_P(FailedSources, AnInterruptedFetchLeavesNoFolderAndNoChild) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    SCOPED_TRACE(testing::Message() << "signal " << signal);
    const Path log = scratch_ / "clogfs.log";
    rig::Process clogfs(Launching(With({"check", "--deep"}, Hanging())), log);
    ASSERT_TRUE(Eventually([&] { return SleeperLives() || !clogfs.Running(); }));
    ASSERT_TRUE(clogfs.Running()) << ReadFile(log);
    clogfs.Signal(signal);
    ASSERT_TRUE(Eventually([&] { return !clogfs.Running(); }, std::chrono::seconds(30)));
    EXPECT_NE(clogfs.Wait(), 0);
    EXPECT_TRUE(Eventually([&] { return ScratchIsGone(); },
                           signal == SIGKILL ? kTimeToClearUp : std::chrono::seconds(0)));
    ExpectNoChildToStay();
  }
}

}  // namespace
}  // namespace clogfs::test
