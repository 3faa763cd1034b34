// clogfs acts only for a server, and refuses one only to prevent a loss. Each has a native control.

#include <sys/mount.h>

#include <thread>

#include "tests/healing/twin_fixture.h"

namespace clogfs::test {
namespace {

class Restraint : public TwinFixture {
 protected:
  // In the first page of the relics, whose rows are never read otherwise.
  void ZeroAnOldPage(const rig::Cluster& twin) {
    WriteAt(Segment(twin), kPageBytes, Bytes(kPageBytes, '\0'));
  }

  static int64_t CountRelics(const rig::Cluster& twin) {
    return twin.Connect().Number("select count(*) from relics");
  }

  void Stop(rig::Cluster& twin) {
    twin.Stop();
    if (!IsControl(twin)) Clogfs({"unmount"});
  }

  void AwaitTheCopy() {
    ASSERT_TRUE(Eventually(
        [&] { return Status().at("protected") == true && Status().at("scrub_passes") > 0; }));
  }

  // The page goes wrong before clogfs comes, and is put right under the server, which has committed
  // on it since.
  void ExpectTheRightFileToCount(
      const std::function<Bytes(const Bytes& old, const Bytes& right)>& spoil) {
    for (rig::Cluster* twin : Twins()) {
      const Bytes old = ReadFile(Segment(*twin));
      twin->Start();
      twin->Connect().Query(kInsert100Rows);
      twin->Connect().Query(fmt::format("begin; {0}; rollback", kInsert100Rows));
      twin->Stop();
      const Bytes right = ReadFile(Segment(*twin));
      WriteFile(Segment(*twin), spoil(old, right));
      ASSERT_TRUE(Starts(*twin));
      if (!IsControl(*twin)) AwaitTheCopy();
      twin->Connect().Query("insert into ledger values (-2)");
      // Aborted, so that the page changes even if it is all commits.
      twin->Connect().Query("begin; insert into ledger values (-3); rollback");
      Evict(*twin);
      WriteAt(Segment(*twin), 0, right);
      if (!IsControl(*twin)) {
        EXPECT_TRUE(Eventually([&] { return !Status().at("replaced_segments").empty(); },
                               std::chrono::seconds(5)));
      }
      EXPECT_EQ(CountRows(*twin), 100) << twin->data();
      EXPECT_EQ(twin->Connect().Number("select count(*) from ledger where id = -2"),
                IsControl(*twin) ? 0 : 1);
    }
  }

  // `last` comes back only after a mount. The snapshot lacks the second hundred rows.
  void ExpectARestoreToBeLeftAlone(const std::string& last) {
    for (rig::Cluster* twin : Twins()) {
      const Path snapshot = twin->data().parent_path() / "snapshot";
      for (int run = 0; run < 2; ++run) {
        ASSERT_TRUE(Starts(*twin));
        twin->Connect().Query(kInsert100Rows);
        if (!IsControl(*twin)) AwaitTheCopy();
        Stop(*twin);
        if (run == 0)
          rig::RunOrThrow({{"rsync", "-a", "--exclude=pgsql_tmp*", twin->data() / "", snapshot}});
      }
      const auto restore = [&](const std::string& excluded) {
        rig::RunOrThrow(
            {{"rsync", "-aI", "--inplace", "--exclude=" + excluded, snapshot / "", twin->data()}});
      };
      restore("/" + last);
      const Listing half_done = ListTree(twin->data() / SlruPath(Slru::kXact, version()));
      if (!IsControl(*twin)) {
        ASSERT_EQ(Clogfs({"mount"}).exit_code, 0);
        std::this_thread::sleep_for(
            std::chrono::milliseconds(600));  // Two steps of its background work.
        EXPECT_EQ(Differences(half_done, ListTree(Xact())), "");
        ASSERT_EQ(Clogfs({"unmount"}).exit_code, 0);
      }
      restore("nothing");
      ASSERT_TRUE(Starts(*twin));
      EXPECT_TRUE(ReadFile(Segment(*twin)) == ReadFile(snapshot / SegmentName()));
      EXPECT_EQ(CountRows(*twin), 100) << twin->data();
    }
  }
};

TEST_P(Restraint, ARunningServerGetsTheRightFileInPlaceOfAnOldOne) {
  ExpectTheRightFileToCount([](const Bytes& old, const Bytes&) { return old; });
}

TEST_P(Restraint, ARunningServerGetsTheRightFileInPlaceOfOneOfCommits) {
  ExpectTheRightFileToCount([](const Bytes&, Bytes right) {
    return right.replace(right.size() - kPageBytes, kPageBytes, kPageBytes, '\x55');
  });
}

TEST_P(Restraint, AServerStartsOnTheRightFileInPlaceOfAnOldOne) {
  for (rig::Cluster* twin : Twins()) {
    const Bytes old = ReadFile(Segment(*twin));
    twin->Start();
    for (int i = 0; i < 2; ++i) twin->Connect().Query(kInsert100Rows);
    twin->Stop();
    const Bytes right = ReadFile(Segment(*twin));
    WriteFile(Segment(*twin), old);
    if (!IsControl(*twin)) {
      ASSERT_EQ(MountAndScrub().exit_code, 0);
    }
    WriteFile(Segment(*twin), right);
    ASSERT_TRUE(Starts(*twin));
    EXPECT_EQ(CountRows(*twin), 200) << twin->data();
  }
}

TEST_P(Restraint, AChangedFileRefusesAStartOnlyIfARowHangsOnIt) {
  constexpr uint64_t kAmongTheRelics = kPageBytes + 100;
  for (const bool has_hints : {false, true}) {
    const Bytes right = ReadFile(Segment(cluster()));
    ASSERT_EQ(MountAndScrub().exit_code, 0);
    WriteAt(Segment(cluster()), kAmongTheRelics, Bytes(1, right.at(kAmongTheRelics) ^ 1));
    EXPECT_EQ(!!Starts(cluster()), has_hints) << cluster().LogTail();
    if (has_hints) break;
    WriteFile(Segment(cluster()), right);
    cluster().Start();
    CountRelics(cluster());
    cluster().Stop();
  }
  EXPECT_GT(CountRelics(cluster()), 0);
}

TEST_P(Restraint, DamageThatNoRowNeedsRefusesNoStartOnThePageThatIsWrittenNext) {
  for (rig::Cluster* twin : Twins()) {
    twin->Start();
    twin->Connect().Query(kInsert100Rows);
    twin->Connect().Query("select count(*) from ledger, (select count(*) from relics) r");
    twin->Connect().Query("select count(*) from burnt");
    twin->Stop();
    WriteAt(Segment(*twin), file_size(Segment(*twin)) - kPageBytes, Bytes(kPageBytes, '\0'));
    for (const bool crashes : {true, false, true}) {
      ASSERT_TRUE(Starts(*twin));
      if (!IsControl(*twin)) {
        EXPECT_TRUE(Eventually([&] { return Status().at("pages_damaged") == 1; }));
      }
      twin->Connect().Query(kInsert100Rows);
      crashes ? Crash(*twin) : Stop(*twin);
    }
    ASSERT_TRUE(Starts(*twin));
    EXPECT_EQ(CountRows(*twin), 400) << twin->data();
  }
}

TEST_P(Restraint, BlankPagesThatTheServerWroteCostNoSearch) {
  ASSERT_TRUE(Starts(cluster()));
  AwaitTheCopy();
  rig::Connection open = cluster().Connect();
  open.Query(
      "begin; do $$ begin for i in 1..100000 loop begin insert into burnt values (i); "
      "exception when others then null; end; end loop; end $$");
  cluster().Connect().Query("checkpoint");
  Crash(cluster());
  rig::RunOrThrow(
      {{"rsync", "-aI", "--delete", "--exclude=pgsql_tmp*", data() / "", native().data()}});
  // Every search ends with a word on the pages, as it does for the twin, which has no copy.
  const auto said_at_mount = [&](const rig::Cluster& twin) {
    const Outcome mounted =
        rig::Run({{rig::ClogfsBinary(), "mount", "--visible", "-D", twin.data()}});
    EXPECT_EQ(mounted.exit_code, 0) << mounted.err;
    rig::RunOrThrow({{rig::ClogfsBinary(), "unmount", "-D", twin.data()}});
    return mounted.out + mounted.err;
  };
  EXPECT_TRUE(Mentions(said_at_mount(native()), "zeros"));
  EXPECT_FALSE(Mentions(said_at_mount(cluster()), "zeros"));
}

TEST_P(Restraint, TheRightFileCountsBeforeTheServerHasWrittenItsPage) {
  for (rig::Cluster* twin : Twins()) {
    const Bytes right = ReadFile(Segment(*twin));
    WriteAt(Segment(*twin), right.size() - kPageBytes, Bytes(kPageBytes, '\x55'));
    ASSERT_TRUE(Starts(*twin));
    if (!IsControl(*twin)) AwaitTheCopy();
    rig::Connection open = twin->Connect();
    open.Query(fmt::format("begin; {}", kInsert100Rows));
    twin->Connect().Query("insert into ledger values (-2)");
    WriteAt(Segment(*twin), 0, right);
    if (!IsControl(*twin)) {
      EXPECT_TRUE(Eventually([&] { return !Status().at("replaced_segments").empty(); },
                             std::chrono::seconds(5)));
    }
    twin->Kill();
    ASSERT_TRUE(Starts(*twin));
    EXPECT_EQ(CountRows(*twin), 0) << twin->data();
  }
}

TEST_P(Restraint, AMountLeavesARestoreThatLacksPgControl) {
  ExpectARestoreToBeLeftAlone("global/pg_control");
}

TEST_P(Restraint, AMountLeavesARestoreThatLacksPgXact) {
  ExpectARestoreToBeLeftAlone(SlruPath(Slru::kXact, version()));
}

// A snapshot's WAL is back, and its pg_control is yet to come.
TEST_P(Restraint, AStartThatCannotFindItsCheckpointHealsNothing) {
  for (rig::Cluster* twin : Twins()) {
    const Path snapshot = twin->data().parent_path() / "snapshot";
    rig::RunOrThrow({{"cp", "-a", twin->data(), snapshot}});
    ASSERT_TRUE(Starts(*twin));
    twin->Connect().Query(kInsert100Rows);
    twin->Connect().Query("checkpoint");  // Up to 10 the server would fall back on the one before.
    if (!IsControl(*twin)) AwaitTheCopy();
    Stop(*twin);
    rig::RunOrThrow(
        {{"rsync", "-aI", "--inplace", "--exclude=/global", snapshot / "", twin->data()}});
    EXPECT_FALSE(Starts(*twin));
    EXPECT_TRUE(ReadFile(Segment(*twin)) == ReadFile(snapshot / SegmentName())) << twin->data();
  }
}

TEST_P(Restraint, DamageThatNoRowNeedsRefusesNoStartEvenAfterALaterCrash) {
  for (rig::Cluster* twin : Twins()) {
    twin->Start();
    const int64_t relics = CountRelics(*twin);
    twin->Stop();
    ZeroAnOldPage(*twin);
    for (int run = 0; run < 2; ++run) {
      ASSERT_TRUE(Starts(*twin));
      EXPECT_EQ(CountRelics(*twin), relics);
      if (!IsControl(*twin)) {
        EXPECT_TRUE(Eventually([&] { return Status().at("pages_damaged") == 1; }));
      }
      Crash(*twin);
    }
  }
}

TEST_P(Restraint, NorDoesItOnceCheckDeepHasClearedIt) {
  ASSERT_TRUE(Starts(cluster()));
  const int64_t relics = CountRelics(cluster());
  Stop(cluster());
  cluster().Start();  // Which leaves the state out of date.
  cluster().Stop();
  ZeroAnOldPage(cluster());
  const auto crash_without_clogfs = [&] {
    cluster().Start();
    cluster().StopImmediately();
  };
  crash_without_clogfs();
  EXPECT_FALSE(Starts(cluster()));
  cluster().Start();
  cluster().Stop();
  EXPECT_EQ(Clogfs({"check", "--deep"}).exit_code, 1);
  crash_without_clogfs();
  ASSERT_TRUE(Starts(cluster()));
  EXPECT_EQ(CountRelics(cluster()), relics);
}

TEST_P(Restraint, ButOneRowWithoutItsHintsDoes) {
  int64_t relics = 0;
  for (rig::Cluster* twin : Twins()) {
    twin->Start();
    // All but the first.
    for (int item = 2; item <= 50; ++item)
      relics += twin->Connect().Number(
          fmt::format("select count(*) from relics where ctid = '(0,{})'", item));
    twin->Stop();
    ZeroAnOldPage(*twin);
  }
  ASSERT_EQ(relics, 2 * 49);
  native().Start();
  EXPECT_EQ(native().Connect().Number("select count(*) from relics where ctid = '(0,1)'"), 0);
  EXPECT_FALSE(Starts(cluster()));
  EXPECT_TRUE(Mentions(cluster().LogTail(), "refusing"));
}

TEST_P(Restraint, WhatPgResetwalSkippedAfterACrashRefusesNoStart) {
  for (rig::Cluster* twin : Twins()) {
    ASSERT_TRUE(Starts(*twin));
    rig::Connection session = twin->Connect();
    BurnXids(session, 2 * lab::mishaps::kXidsBeforePageEnd);
    session.Query(kInsert100Rows);
    // This sets their hints, and pushes them out to the disk. Their page of pg_xact never gets
    // there.
    ASSERT_EQ(CountRows(*twin), 100);
    session.Query("insert into burnt select generate_series(1, 100000)");
    Crash(*twin);
    rig::RunOrThrow(twin->Tool("pg_resetwal", {"-f", "-x", std::to_string(3 << 20), twin->data()}));
    for (int run = 0; run < 2; ++run) {
      ASSERT_TRUE(Starts(*twin));
      twin->Connect().Query("insert into ledger values (0)");
      Stop(*twin);
    }
  }
}

TEST_P(Restraint, LostCommitTimesRefuseNoStart) {
  for (rig::Cluster* twin : Twins()) {
    twin->Configure({{"track_commit_timestamp", "on"}});
    twin->Start();
    rig::Connection session = twin->Connect();
    BurnXids(session, 30'000);
    twin->Stop();
    const Path folder = twin->data() / "pg_commit_ts";
    ASSERT_GT(NamesIn(folder).size(), 1U);
    remove(folder / NamesIn(folder).front());
    ASSERT_TRUE(Starts(*twin));
  }
  EXPECT_TRUE(Eventually([&] { return Status().at("pages_damaged") > 0; }));
}

TEST_P(Restraint, OnANearlyFullDiskHealingTakesOnlyTheStatesRoom) {
  const Path source = scratch_ / "source";
  rename(data(), source);
  rig::MakeClusterFolder(data());
  Checked(mount("small", data().c_str(), "tmpfs", 0, "size=400m"), "mount a tmpfs");
  rig::RunOrThrow({{"cp", "-a", source / ".", data()}});
  EXPECT_EQ(MountAndScrub().exit_code, 0);
  remove(Segment(cluster()));
  constexpr uint64_t kLeft = 200 * kKiB;
  rig::RunOrThrow(
      {{"fallocate", "-l", std::to_string(space(data()).available - kLeft), data() / "filler"}});
  EXPECT_TRUE(Starts(cluster(), {"--optional"}));
  EXPECT_GE(space(data()).available, kLeft);
  EXPECT_GT(CountRelics(cluster()), 0);
  Stop(cluster());
  EXPECT_EQ(umount2(data().c_str(), MNT_DETACH), 0);
}

TEST_P(Restraint, WhatIsLeftOfADamagedStateHealsOnlyOnceAServerStarts) {
  ASSERT_TRUE(Starts(cluster()));
  AwaitTheCopy();
  cluster().Connect().Query(kInsert100Rows);
  Stop(cluster());
  remove(Parts() / "pgsql_tmp.catalog/CURRENT");
  WriteAt(Segment(cluster()), file_size(Segment(cluster())) - kPageBytes, Bytes(kPageBytes, '\0'));
  const Listing damaged = ListTree(Xact());
  const Mount mount(data());
  EXPECT_EQ(Differences(damaged, ListTree(Xact())), "");
  cluster().Start();
  EXPECT_EQ(CountRows(cluster()), 100);
  EXPECT_TRUE(BecomesProtected(mount));
  cluster().Stop();
}

CLOGFS_ON_EACH_VERSION(Restraint);

}  // namespace
}  // namespace clogfs::test
