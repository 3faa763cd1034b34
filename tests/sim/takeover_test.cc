// What a new worker owes for the last one, with protection on and off.

#include "tests/sim/scenario_fixture.h"

namespace clogfs::sim {
namespace {

// The old worker has had the one report of each failure that the kernel gives.
TEST_F(Scenario, ANewWorkerMakesUpForASyncErrorThatDiedWithTheOldOne) {
  for (const char fill : {'c', 'd', 'e', 'f', 'g'}) {
    ASSERT_TRUE(cluster_.Scrub());  // Later, it would evict the page and so show the loss.
    Write(0, fill);
    cluster_.disk().Observe(Failing(Call::Kind::kSync, cluster_.image().Find(kPath)));
    EXPECT_THROW(cluster_.engine().Barrier(), std::system_error);
    cluster_.disk().Observe(nullptr);
    cluster_.clock().Advance(std::chrono::minutes(2));
    cluster_.engine().Maintain();  // The record is synced, and must stay in the log even so.
    cluster_.TakeOver();
    cluster_.Checkpoint();
    EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page(fill) + Page('b'));
  }
}

TEST_F(Scenario, ANewWorkerDoesNotHealBackwardsFromALogThatLostItsEnd) {
  Write(0, 'c');
  cluster_.Damage(kLogPath, cluster_.image().ReadFile(kLogPath)->find(Page('c')));
  cluster_.TakeOver();
  EXPECT_TRUE(Read(0) == Page('c'));
  cluster_.Checkpoint();
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page('c') + Page('b'));
}

TEST_F(Scenario, WithNoServerANewWorkerMakesUpForASyncErrorFromTheLog) {
  cluster_.ShutDownServer();
  cluster_.Unmount();
  cluster_.Mount();
  for (const char fill : {'c', 'd', 'e', 'f', 'g'}) {
    cluster_.xact().Write(kToolPid, "0000", 0, Page(fill));
    cluster_.disk().Observe(Failing(Call::Kind::kSync, cluster_.image().Find(kPath)));
    EXPECT_THROW(cluster_.engine().Barrier(), std::system_error);
    cluster_.disk().Observe(nullptr);
    cluster_.clock().Advance(std::chrono::minutes(2));
    cluster_.engine().Maintain();  // The record is synced, and must stay in the log even so.
    cluster_.TakeOver().Barrier();
    EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page(fill) + Page('b'));
  }
}

TEST_F(Scenario, ANewWorkerMakesUpForAnErrorInSyncingTheLog) {
  for (const char fill : {'c', 'd', 'e', 'f', 'g'}) {
    Write(0, fill);
    // The worker dies before it has voided the state for that.
    std::optional<Cluster::Remains> remains;
    cluster_.disk().Observe([&, failing = Failing(Call::Kind::kSync, Log())](const Call& call) {
      if (call.kind == Call::Kind::kChange && !remains) remains = cluster_.WhatOutlivesTheWorker();
      return failing(call);
    });
    cluster_.engine().Barrier();
    cluster_.disk().Observe(nullptr);
    cluster_.GoBackTo(remains.value());
    cluster_.TakeOver();
    cluster_.Checkpoint();
    EXPECT_EQ(Cluster(cluster_.image().OnlyDurable()).Mount().counters().adoptions, 0);
  }
}

// What told the last worker of that has died with it.
TEST_F(Scenario, ANewWorkerSyncsAFileThatSomeoneHasPutInASegmentsPlace) {
  cluster_.Checkpoint();
  cluster_.Remove(kPath);
  cluster_.disk().OpenDirectory(".")->Create(kPath, 0600)->Write(0, Page('a') + Page('b'));
  cluster_.TakeOver();
  cluster_.Checkpoint();
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page('a') + Page('b'));
}

TEST_F(Scenario, ANewWorkerFinishesAWriteWithNoHealingAndNoRoom) {
  std::optional<Cluster::Remains> remains;
  cluster_.disk().Observe([&, file = cluster_.image().Find(kPath)](const Call& call) {
    if (call.kind == Call::Kind::kWrite && call.inode == file)
      remains = cluster_.WhatOutlivesTheWorker();
    return 0;
  });
  Write(0, 'c');
  cluster_.disk().Observe([](const Call& call) { return call.allocates ? ENOSPC : 0; });
  cluster_.GoBackTo(remains.value());
  EXPECT_EQ(cluster_.TakeOver().counters().pages_healed, 0);
  Write(0, 'c');
  cluster_.disk().Observe(nullptr);
  EXPECT_NO_THROW(cluster_.Checkpoint());
}

TEST_F(Scenario, ARepeatedWriteOfPgControlLeavesTheOneOnTheDiskOnRecord) {
  const Bytes image = ControlImage({.state = ClusterState::kInProduction, .checkpoint = 10});
  cluster_.engine().gate().Write(cluster_.backend(), 0, image);
  cluster_.TakeOver().gate().Write(cluster_.backend(), 0, image);
  cluster_.engine().Barrier();
  EXPECT_EQ(Cluster(cluster_.image().OnlyDurable()).Mount().counters().adoptions, 0);
}

TEST_F(Scenario, AHealedPageThatTheDiskSpoilsBeforeATakeoverIsHealedAgain) {
  ASSERT_TRUE(cluster_.Scrub());
  cluster_.Damage(kPath, 100);
  cluster_.watch().NoteWritten({Slru::kXact, 0});
  cluster_.engine().Maintain();
  cluster_.image().Edit(cluster_.image().Find(kPath)).file.Decay(0, "decayed");
  cluster_.TakeOver();
  EXPECT_NO_THROW(cluster_.Checkpoint());
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page('a') + Page('b'));
}

TEST_F(Scenario, SyncfsIsHeededForAWriteThatWentPastTheLogThoughProtectionIsOn) {
  EngineSettings no_room = SmallSettings();
  no_room.reserve_bytes = cluster_.disk().OpenDirectory(".")->Space().f_bavail * 4 * kKiB;
  cluster_.TakeOver(no_room).Maintain();
  cluster_.xact().Create("0001", 0600);
  cluster_.xact().Write(kToolPid, "0001", 0, Bytes(100, 'd'));
  cluster_.image().FailSync(cluster_.image().Find("pg_xact/0001"), cluster_.disk().random());
  ASSERT_TRUE(cluster_.TakeOver(no_room).Protected());
  EXPECT_THROW(cluster_.engine().Barrier(), std::system_error);
}

TEST_F(Scenario, ANewWorkerWaitsForNoSync) {
  Write(0, 'c');
  int syncs = 0;
  cluster_.disk().Observe([&](const Call& call) {
    syncs += call.kind == Call::Kind::kSync ? 1 : 0;
    return 0;
  });
  EXPECT_TRUE(cluster_.TakeOver().Protected());
  EXPECT_EQ(syncs, 0);
  cluster_.disk().Observe(nullptr);
}

// Protection is off and stays so, and a sync of the server's last write has failed.
class Unprotected : public Scenario {
 protected:
  Unprotected() {
    cluster_.disk().Observe(Failing(Call::Kind::kWrite, Log()));
    Write(0, 'c');
    cluster_.disk().Observe(nullptr);
    cluster_.Checkpoint();
  }

  void FailASyncOf(char fill) {
    // In two parts, as the kernel may send it.
    cluster_.xact().Write(cluster_.backend(), "0000", 0, Bytes(5000, fill));
    cluster_.xact().Write(cluster_.backend(), "0000", 5000, Bytes(kPageBytes - 5000, fill));
    cluster_.disk().Observe(Failing(Call::Kind::kSync, cluster_.image().Find(kPath)));
    EXPECT_THROW(cluster_.engine().Barrier(), std::system_error);
    cluster_.disk().Observe(nullptr);
  }
};

TEST_F(Unprotected, ANewWorkerMakesUpForASyncErrorThatDiedWithTheOldOne) {
  for (const char fill : {'d', 'e', 'f', 'g', 'h'}) {
    FailASyncOf(fill);
    EXPECT_FALSE(cluster_.TakeOver().Protected());
    cluster_.Checkpoint();
    EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page(fill) + Page('b'));
  }
}

TEST_F(Unprotected, ItAlsoDoesSoForThePagesThatATruncationSpared) {
  for (char fill = 'd'; fill <= 'z'; ++fill) {
    FailASyncOf(fill);
    cluster_.xact().Truncate(cluster_.backend(), "0000", kPageBytes);
    cluster_.image().TakeSyncError();  // The report of syncfs can die with a worker too.
    cluster_.TakeOver();
    cluster_.Checkpoint();
    EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page(fill));
  }
}

TEST_F(Unprotected, AndForThoseOfASegmentThatWasRenamed) {
  for (char fill = 'd'; fill <= 'z'; ++fill) {
    FailASyncOf(fill);
    cluster_.image().EvictCleanPages();
    cluster_.xact().Rename(cluster_.backend(), "0000", "0001");
    cluster_.image().TakeSyncError();
    cluster_.TakeOver();
    cluster_.xact().Rename(cluster_.backend(), "0001", "0000");
    ASSERT_TRUE(Read(0) == Page(fill));
  }
}

TEST_F(Unprotected, NoCheckpointPassesAPageThatAFailedSyncHasDropped) {
  for (char fill = 'd';
       cluster_.image().OnlyDurable().ReadFile(kPath) == cluster_.image().ReadFile(kPath);) {
    FailASyncOf(fill++);
  }
  cluster_.image().EvictCleanPages();
  for (int worker = 0; worker < 2; ++worker) {
    cluster_.TakeOver();
    EXPECT_THROW(cluster_.Checkpoint(), std::system_error);
    EXPECT_THROW(Read(0), std::system_error) << "an old page is served";
    EXPECT_TRUE(Read(1) == Page('b'));
  }
  cluster_.StopServer();
  EXPECT_NO_THROW(cluster_.StartServer());
  cluster_.TakeOver();
  EXPECT_NO_THROW(Read(0));
  EXPECT_NO_THROW(cluster_.Checkpoint());
}

TEST_F(Unprotected, NorOneThatIsTooShortToBeListedAndThatOnlySyncfsTellsOf) {
  cluster_.xact().Write(kToolPid, "0000", 2 * kPageBytes, Bytes(100, 'd'));
  FailASyncOf('d');
  cluster_.TakeOver();
  EXPECT_THROW(cluster_.Checkpoint(), std::system_error);
  EXPECT_THROW(cluster_.Checkpoint(), std::system_error) << "syncfs tells only once";
}

TEST_F(Scenario, AToolIsToldOfItsLostWritesEvenIfTheBackgroundCameAcrossThem) {
  cluster_.ShutDownServer();
  cluster_.xact().Write(kToolPid, "0000", 0, Page('d'));
  cluster_.image().FailSync(cluster_.image().Find(kPath), cluster_.disk().random());
  cluster_.TakeOver();
  cluster_.engine().Maintain();
  ASSERT_TRUE(cluster_.handover().lost_writes);
  EXPECT_THROW(cluster_.engine().Barrier(), std::system_error);
  EXPECT_NO_THROW(cluster_.engine().Barrier());
}

TEST_F(Unprotected, AShortPageThatALaterWriteFilledWithZerosIsNotLost) {
  cluster_.xact().Write(kToolPid, "0000", 2 * kPageBytes, Bytes(100, 'd'));
  Write(3, 'e');
  cluster_.TakeOver();
  EXPECT_NO_THROW(cluster_.Checkpoint());
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == cluster_.image().ReadFile(kPath));
}

TEST_F(Unprotected, ARepeatedFsyncOfPgControlMakesUpForAnErrorToo) {
  for (WalLocation checkpoint = 10; checkpoint < 50; ++checkpoint) {
    const Bytes image =
        ControlImage({.state = ClusterState::kInProduction, .checkpoint = checkpoint});
    cluster_.engine().gate().Write(cluster_.backend(), 0, image);
    cluster_.disk().Observe(Failing(Call::Kind::kSync, cluster_.image().Find(kControlFilePath)));
    EXPECT_THROW(cluster_.engine().gate().Fsync(), std::system_error);
    cluster_.disk().Observe(nullptr);
    cluster_.TakeOver().gate().Fsync();
    EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kControlFilePath) == image);
  }
}

TEST_F(Unprotected, ReplacingASegmentThatWasSyncedLongAgoLosesNoWrites) {
  cluster_.Remove(kPath);
  cluster_.PutFile(kPath, Page('c') + Page('b'));
  EXPECT_NO_THROW(cluster_.Checkpoint());
  Write(1, 'd');
  cluster_.Remove(kPath);
  cluster_.PutFile(kPath, Page('c') + Page('b'));
  EXPECT_THROW(cluster_.Checkpoint(), std::system_error);
  cluster_.TakeOver();
  EXPECT_THROW(cluster_.Checkpoint(), std::system_error);
}

TEST_F(Unprotected, AFileThatWasReplacedAfterACrashOwesTheNextServerNothing) {
  Write(1, 'c');
  cluster_.StopServer();
  cluster_.Remove(kPath);
  cluster_.PutFile(kPath, Page('a') + Page('b'));
  EXPECT_NO_THROW(cluster_.StartServer());
}

}  // namespace
}  // namespace clogfs::sim
