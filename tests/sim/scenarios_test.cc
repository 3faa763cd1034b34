// Cases that the model leaves open, or that a search reaches too seldom.

#include "tests/sim/scenario_fixture.h"
#include "tests/sim/scheduler.h"

namespace clogfs::sim {
namespace {

TEST_F(Scenario, APageThatIsDamagedOnBothSidesIsNotServed) {
  cluster_.Damage(kPath, 100);
  cluster_.DamageCatalog();
  EXPECT_THROW(Read(0), std::system_error);
  EXPECT_EQ(Read(1), Page('b'));
}

TEST_F(Scenario, ASearchThatRunsOutOfTimeIsToldOfAndFinishedUnderTheServer) {
  cluster_.StopServer();
  cluster_.Unmount();
  const SegmentId segment{Slru::kXact, 0};
  int waited_for = 0;
  cluster_.UseInspector([&](const Inspection& inspection) -> std::vector<Damage> {
    if (!inspection.time) return {{segment, 0b10, Damage::Kind::kHarmful, "it is zeros"}};
    waited_for += inspection.time->count() > 0 ? 1 : 0;
    return {{.kind = Damage::Kind::kUntold, .message = "out of time"}};
  });
  cluster_.Mount();
  cluster_.StartServer();
  EXPECT_EQ(waited_for, 1);
  EXPECT_EQ(cluster_.engine().Status().damage.doubt, "out of time.");
  EXPECT_EQ(cluster_.engine().Status().damage.pages_damaged, 0U);

  cluster_.engine().TakeSearch()();
  EXPECT_EQ(cluster_.engine().Status().damage.doubt, "");
  EXPECT_EQ(cluster_.engine().Status().damage.damaged, (PagesBySegment{{segment, 0b10}}));
  EXPECT_FALSE(cluster_.engine().TakeSearch());
}

TEST_F(Scenario, AControlImageThatChangedAfterItsCrcNeitherStopsTheServerNorSpoilsTheFile) {
  ControlFile fields{.state = ClusterState::kInArchiveRecovery, .next_xid = 1000};
  const Bytes earlier = ControlImage(fields);
  fields.next_xid = 2000;
  const Bytes later = ControlImage(fields);
  const size_t crc = earlier.find_last_not_of('\0') / 4 * 4;
  cluster_.engine().gate().Write(cluster_.backend(), 0, later.substr(0, crc) + earlier.substr(crc));
  cluster_.engine().gate().Fsync();
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kControlFilePath) == later);
}

// Natively, that write is what makes the drive replace the sector.
TEST_F(Scenario, APageThatCannotBeReadCanStillBeWritten) {
  cluster_.WriteControl({.state = ClusterState::kInProduction, .next_xid = 1000});
  Write(1, '\x55');  // The file is then open, which the fault would prevent too.
  cluster_.disk().Observe(Failing(Call::Kind::kRead, cluster_.image().Find(kPath)));
  EXPECT_NO_THROW(Write(0, '\x55'));
  cluster_.disk().Observe(nullptr);
  EXPECT_TRUE(Read(0) == Page('\x55'));
}

TEST_F(Scenario, LateXidsAreForgottenOnceALaterCheckpointHasMadeThemFinal) {
  const SegmentId segment{Slru::kXact, 1};
  const auto checkpoint_at = [&](WalLocation location) {
    cluster_.WriteControl({.state = ClusterState::kInProduction,
                           .checkpoint = location,
                           .next_xid = static_cast<Xid>(EntriesOf(segment).first + 1000)});
  };
  const auto write = [&](PageNumber page, size_t bytes_of_commits) {
    Bytes image(bytes_of_commits, '\x55');
    image.resize(kPageBytes);
    cluster_.xact().Write(cluster_.backend(), "0001", page * kPageBytes, image);
  };
  const auto has_late = [&] {
    return RecordedSegments(cluster_.image()).at(segment).provenance.late != nullptr;
  };
  cluster_.xact().Create("0001", 0600);
  checkpoint_at(1 << 20);
  write(0, 10);
  cluster_.clock().Advance(SmallSettings().scrub_interval);
  cluster_.Scrub();
  EXPECT_TRUE(has_late());
  checkpoint_at(2 << 20);
  cluster_.clock().Advance(SmallSettings().scrub_interval);
  cluster_.Scrub();
  EXPECT_FALSE(has_late()) << "after a scrub";

  write(0, 20);
  EXPECT_TRUE(has_late());
  checkpoint_at(3 << 20);
  write(1, 1);
  EXPECT_FALSE(has_late()) << "after a write of new transactions";
}

TEST_F(Scenario, TruncatingDoesNotTurnALostPageIntoAGoodOne) {
  cluster_.Damage(kPath, 100);
  cluster_.DamageCatalog();
  EXPECT_THROW(cluster_.xact().Truncate(cluster_.backend(), "0000", kPageBytes), std::system_error);
  EXPECT_THROW(Read(0), std::system_error);
  cluster_.xact().Truncate(cluster_.backend(), "0000", 0);
  EXPECT_EQ(Read(0), "");
}

TEST_F(Scenario, RenamingASegmentThatWasLostAndRestoredLeavesBarriersWorking) {
  Write(0, 'c');
  cluster_.Remove(kPath);
  ASSERT_TRUE(cluster_.xact().LookUp("0000"));
  cluster_.xact().Rename(cluster_.backend(), "0000", "0001");
  EXPECT_NO_THROW(cluster_.engine().Barrier());
  EXPECT_EQ(cluster_.image().OnlyDurable().ReadFile("pg_xact/0001"), Page('c') + Page('b'));
}

TEST_F(Scenario, BarriersGoOnIfARestoredSegmentIsCutAndCannotBeRecordedAgain) {
  Write(0, 'c');
  cluster_.Remove(kPath);
  ASSERT_TRUE(cluster_.xact().LookUp("0000"));
  cluster_.disk().Observe([&](const Call& call) {
    const bool is_cut = cluster_.image().ReadFile(kPath) == Page('c');
    return is_cut && call.kind == Call::Kind::kRead ? EIO : 0;
  });
  cluster_.xact().Truncate(cluster_.backend(), "0000", kPageBytes);
  cluster_.disk().Observe(nullptr);
  EXPECT_NO_THROW(cluster_.engine().Barrier());
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page('c'));
}

TEST_F(Scenario, ASegmentThatIsRemovedAgainWhileItIsRestoredStillComesBack) {
  cluster_.Remove(kPath);
  int removals = 0;
  cluster_.disk().Observe([&](const Call& call) {
    if (call.kind == Call::Kind::kWrite && call.offset == kPageBytes && removals++ < 2) {
      cluster_.Remove(kPath);
    }
    return 0;
  });
  EXPECT_TRUE(cluster_.xact().LookUp("0000"));
  cluster_.disk().Observe(nullptr);
  EXPECT_NO_THROW(cluster_.Checkpoint());
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile(kPath) == Page('a') + Page('b'));
}

// While its sync is under way a file reads as it was written, which hides the damage.
TEST_F(Scenario, ASegmentThatIsRenamedAmidItsSyncDoesNotTakeItsDamageAlong) {
  Write(0, 'c');
  cluster_.Damage(kPath, 100);
  const InodeNumber file = cluster_.image().Find(kPath);
  bool syncing = false;
  cluster_.disk().Observe([&](const Call& call) {
    if (call.kind == Call::Kind::kSync && call.inode == file && !std::exchange(syncing, true)) {
      for (int turn = 0; turn < 1000; ++turn) Yield();  // The rename gets as far as it can.
    }
    return 0;
  });
  const auto rename = [&] {
    while (!syncing) Yield();
    cluster_.xact().Rename(cluster_.backend(), "0000", "0001");
  };
  RunTogether(0, "a rename amid a sync", {[&] { cluster_.engine().Barrier(); }, rename});
  cluster_.disk().Observe(nullptr);
  cluster_.engine().Barrier();
  EXPECT_TRUE(cluster_.image().OnlyDurable().ReadFile("pg_xact/0001") == Page('c') + Page('b'));
}

TEST_F(Scenario, AFailedWriteDoesNotTurnALostPageIntoAGoodOne) {
  cluster_.Damage(kPath, kPageBytes - 1);
  cluster_.DamageCatalog();
  cluster_.disk().Observe(Failing(Call::Kind::kWrite, cluster_.image().Find(kPath)));
  EXPECT_THROW(Write(0, 'c'), std::system_error);
  cluster_.disk().Observe(nullptr);
  ASSERT_NE(cluster_.image().ReadFile(kPath), Page('c') + Page('b'));
  EXPECT_TRUE(Read(0) == Page('c'));
}

TEST_F(Scenario, APartOfAServersPgControlThatSpoilsItNeverReachesTheDisk) {
  Bytes image = cluster_.image().ReadFile(kControlFilePath).value().substr(0, 100);
  image.at(64) ^= 1;
  EXPECT_THROW(cluster_.engine().gate().Write(cluster_.backend(), 0, image), std::system_error);
  EXPECT_TRUE(NativeControlFile(cluster_.image()).has_value());
  EXPECT_EQ(cluster_.engine().Status().why_unprotected, "");
}

TEST_F(Scenario, TheServerCarriesOnWhenTheLogFails) {
  cluster_.disk().Observe(Failing(Call::Kind::kWrite, Log()));
  Write(0, 'c');
  cluster_.Checkpoint();
  EXPECT_NE(cluster_.engine().Status().why_unprotected, "");
  const DiskImage durable = cluster_.image().OnlyDurable();
  EXPECT_EQ(StateMarker(durable), kNoInode);
  EXPECT_EQ(durable.ReadFile(kPath), Page('c') + Page('b'));
}

TEST_F(Scenario, AnAdoptionDoesNotRecordWhatAFailedSyncLeftOnTheMedium) {
  cluster_.disk().Observe(Failing(Call::Kind::kWrite, Log()));
  // Each failed sync saves a random part, and some must save less than all.
  for (const char fill : {'c', 'd', 'e', 'f', 'g'}) {
    Write(0, fill);
    cluster_.disk().Observe(Failing(Call::Kind::kSync, cluster_.image().Find(kPath)));
    EXPECT_THROW(cluster_.engine().Barrier(), std::system_error);
    cluster_.image().EvictCleanPages();
    EXPECT_TRUE(Read(0) == Page(fill));
  }
  cluster_.disk().Observe(nullptr);
  ASSERT_TRUE(cluster_.Scrub());
  cluster_.Checkpoint();

  Cluster rebooted(cluster_.image().OnlyDurable());
  EXPECT_EQ(rebooted.Mount().counters().adoptions, 0);
  EXPECT_TRUE(rebooted.xact().Read("0000", 0, kPageBytes) == Page('g'));
}

// Recovery's first record is as long as the one that follows an fsync of pg_control. If that one is
// torn, the record behind it lies exactly where the log goes on.
TEST_F(Scenario, ARecordBehindATornOneNeverComesBack) {
  const Bytes synced = cluster_.image().At(Log()).file.durable().Whole();
  Write(0, 'c');
  Bytes torn = cluster_.image().At(Log()).file.cached().Whole();
  *std::mismatch(torn.begin(), torn.end(), synced.begin()).first ^= 1;
  Cluster rebooted(cluster_.image().OnlyDurable());
  rebooted.PutFile(kLogPath, torn);

  for (int mount = 0; mount < 2; ++mount) {
    EXPECT_EQ(rebooted.Mount().counters().adoptions, 0);
    EXPECT_TRUE(rebooted.xact().Read("0000", 0, kPageBytes) == Page('a'));
    rebooted.KillDaemon();
  }
}

TEST_F(Scenario, DamageToTheSyncedLogDoesNotRollAGoodPageBack) {
  Write(0, 'c');
  cluster_.engine().Barrier();
  cluster_.KillDaemon();
  cluster_.StopServer();
  cluster_.Damage(kLogPath, cluster_.image().ReadFile(kLogPath)->find(Page('c')));
  cluster_.Mount();
  ASSERT_TRUE(cluster_.Scrub());
  EXPECT_TRUE(cluster_.image().ReadFile(kPath) == Page('c') + Page('b'));
}

TEST_F(Scenario, APageThatComesInTwoPartsCountsAsOneWrite) {
  cluster_.xact().Write(cluster_.backend(), "0000", 0, Bytes(5000, 'c'));
  cluster_.xact().Write(cluster_.backend(), "0000", 5000, Bytes(kPageBytes - 5000, 'c'));
  EXPECT_EQ(cluster_.engine().counters().page_writes, 1);
}

TEST_F(Scenario, AStateWhoseMarkerCannotBeUnlinkedIsVoidedAllTheSame) {
  const InodeNumber global = cluster_.image().Find("global");
  const InodeNumber folder = cluster_.image().Find(kPartsFolder, global);
  const CallObserver failing_log = Failing(Call::Kind::kWrite, Log());
  cluster_.disk().Observe([&](const Call& call) {
    const bool unlinks = call.kind == Call::Kind::kChange;
    return unlinks && (call.inode == folder || call.inode == global) ? EACCES : failing_log(call);
  });
  Write(0, 'c');
  cluster_.engine().Barrier();
  cluster_.disk().Observe(nullptr);

  Cluster rebooted(cluster_.image().OnlyDurable());
  ASSERT_NE(rebooted.image().Find(std::string(kStatePath) + "/pgsql_tmp/valid"), kNoInode);
  EXPECT_EQ(StateMarker(rebooted.image()), kNoInode);
  EXPECT_EQ(rebooted.Mount().counters().adoptions, 1);
  EXPECT_TRUE(rebooted.xact().Read("0000", 0, kPageBytes) == Page('c'));
}

TEST_F(Scenario, NoCheckpointPassesWritesToAFileThatIsGoneForGood) {
  Write(1, 'c');
  cluster_.DamageCatalog();
  cluster_.Remove(kPath);
  EXPECT_THROW(cluster_.Checkpoint(), std::system_error);
  EXPECT_THROW(cluster_.Checkpoint(), std::system_error);
}

// Nothing moves the log into the catalog unless the test says so.
class SlowCatalog : public testing::Test {
 protected:
  SlowCatalog() {
    cluster_.Mount();
    cluster_.StartServer();
    cluster_.clock().WhileAsleep([this] {
      ++waits_;
      cluster_.engine().Maintain();
    });
  }

  SlruDirectory& Folder(Slru slru) { return cluster_.engine().directory(slru); }
  void Write(Slru slru, const std::string& name, PageNumber page, char fill) {
    if (!Folder(slru).LookUp(name)) Folder(slru).Create(name, 0600);
    Folder(slru).Write(cluster_.backend(), name, page * kPageBytes, Page(fill));
  }
  void Flood(Slru slru) {
    for (int i = 0; i < 100; ++i) Write(slru, "0001", i % 4, static_cast<char>(i));
  }

  Cluster cluster_;
  int waits_ = 0;
};

TEST_F(SlowCatalog, HoldsUpNoWriteAndCatchesUpAfterwards) {
  Flood(Slru::kCommitTs);
  Folder(Slru::kCommitTs).Create("0002", 0600);
  Folder(Slru::kCommitTs).Unlink(cluster_.backend(), "0002");
  EXPECT_EQ(waits_, 0);
  EXPECT_TRUE(cluster_.engine().Protected());
  EXPECT_EQ(cluster_.engine().Status().pages_unprotected, 4U);

  for (int i = 0; i < 3; ++i) cluster_.engine().Maintain();
  EXPECT_EQ(cluster_.engine().Status().pages_unprotected, 0U);
  cluster_.Remove("pg_commit_ts/0001");
  cluster_.Checkpoint();
  EXPECT_TRUE(cluster_.image().ReadFile("pg_commit_ts/0001") ==
              Page(96) + Page(97) + Page(98) + Page(99));
}

TEST_F(SlowCatalog, DoesNotMakeADamagedSegmentsBytesTheTruth) {
  Write(Slru::kCommitTs, "0000", 0, 'a');
  cluster_.Checkpoint();
  Flood(Slru::kCommitTs);
  cluster_.Overwrite("pg_commit_ts/0000", 0, Page('\0'));
  Write(Slru::kCommitTs, "0000", 1, 'b');
  EXPECT_TRUE(Folder(Slru::kCommitTs).Read("0000", 0, kPageBytes) == Page('a'));
}

TEST_F(SlowCatalog, ARestoredSegmentThatIsLeftOutAmidABarrierDoesNotFailIt) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    for (int i = 0; i < 3; ++i) cluster_.engine().Maintain();
    Write(Slru::kCommitTs, "0000", 0, 'a');
    Flood(Slru::kCommitTs);
    cluster_.Remove("pg_commit_ts/0000");
    cluster_.watch().Take();  // So that it is the lookup which finds the name lost.
    ASSERT_TRUE(Folder(Slru::kCommitTs).LookUp("0000"));
    ASSERT_NO_THROW(RunTogether(
        seed, "a write amid a barrier",
        {[&] { cluster_.engine().Barrier(); }, [&] { Write(Slru::kCommitTs, "0000", 0, 'b'); }}));
  }
}

TEST_F(SlowCatalog, NeverLeavesOutCommits) {
  Flood(Slru::kXact);
  EXPECT_GT(waits_, 0);
  EXPECT_EQ(cluster_.engine().Status().pages_unprotected, 0U);
}

TEST_F(Scenario, AFileThatAnotherProcessWroteIsHealedWithoutWaitingForTheScrubber) {
  ASSERT_TRUE(cluster_.Scrub());
  cluster_.Damage(kPath, 100);
  cluster_.watch().NoteWritten({Slru::kXact, 0});
  cluster_.engine().Maintain();
  EXPECT_TRUE(cluster_.image().ReadFile(kPath) == Page('a') + Page('b'));
}

}  // namespace
}  // namespace clogfs::sim
