// Files that were put there on purpose, or by a server that clogfs cannot see, while pg_control
// stayed the same. Healing must not undo them, and must still mend what a crash leaves.

#include "tests/healing/twin_fixture.h"

namespace clogfs::test {
namespace {

// A transfer moves rows 1 and 2 to 1001 and 1002.
constexpr const char* kFirstHalf = "begin; update ledger set id = 1001 where ctid = '(0,1)'";
constexpr const char* kSecondHalf = "update ledger set id = 1002 where ctid = '(0,2)'";
constexpr const char* kNoTransfer = "{1,2}";
constexpr const char* kWholeTransfer = "{1001,1002}";

class RestoredSnapshot : public TwinFixture {
 protected:
  static Path SnapshotOf(const rig::Cluster& twin) {
    return twin.data().parent_path() / "snapshot";
  }

  static void TakeSnapshot(const rig::Cluster& twin) {
    twin.Connect().Query("insert into ledger values (0)");  // Flushes the WAL.
    rig::RunOrThrow({{"rsync", "-aS", "--exclude=pgsql_tmp*", twin.data() / "", SnapshotOf(twin)}});
  }

  void EvictAndCrash(rig::Cluster& twin) {
    Evict(twin);
    Crash(twin);
    EXPECT_TRUE(ReadFile(twin.data() / "global/pg_control") ==
                ReadFile(SnapshotOf(twin) / "global/pg_control"))
        << "pg_control gives the restore away";
  }

  // The snapshot has half of a transfer, whose commit then reaches pg_xact.
  void SnapshotHalfATransfer(rig::Cluster& twin, const std::string& before_snapshot = "",
                             const std::string& before_commit = "") {
    rig::Connection transfer = twin.Connect();
    transfer.Query(kFirstHalf);
    if (!before_snapshot.empty()) twin.Connect().Query(before_snapshot);
    TakeSnapshot(twin);
    if (!before_commit.empty()) twin.Connect().Query(before_commit);
    transfer.Query(kSecondHalf);
    transfer.Query("commit");
    EvictAndCrash(twin);
  }

  // Beneath any mounts, and sparing clogfs's state.
  void Restore(const rig::Cluster& twin, const std::string& folder = "",
               const std::string& left_out = "pgsql_tmp*") {
    const Outcome copied =
        InSidecar({"rsync", "-aS", "--delete", "--modify-window=-1", "--exclude=pgsql_tmp*",
                   "--exclude=" + left_out, SnapshotOf(twin) / folder / "", twin.data() / folder});
    EXPECT_EQ(copied.exit_code, 0) << copied.err;
  }

  static std::string Transfer(const rig::Cluster& twin) {
    return twin.Connect().Value(
        "select array_agg(id order by id) from ledger where id in (1, 2, 1001, 1002)");
  }

  void ExpectNoTransferAfterRestore(const std::string& before_snapshot) {
    for (rig::Cluster* twin : Twins()) {
      SCOPED_TRACE(twin->data());
      ASSERT_TRUE(Starts(*twin));
      SnapshotHalfATransfer(*twin, before_snapshot);
      Restore(*twin);
      ASSERT_TRUE(Starts(*twin));
      EXPECT_EQ(Transfer(*twin), kNoTransfer);
    }
  }

  void ExpectStillPrepared(const std::string& lost_end, const std::string& new_end,
                           const std::string& result) {
    for (rig::Cluster* twin : Twins()) {
      SCOPED_TRACE(twin->data());
      ASSERT_TRUE(Starts(*twin));
      twin->Connect().Query(
          fmt::format("{}; {}; prepare transaction 't'", kFirstHalf, kSecondHalf));
      TakeSnapshot(*twin);
      twin->Connect().Query(lost_end + " prepared 't'");
      EvictAndCrash(*twin);
      Restore(*twin);
      ASSERT_TRUE(Starts(*twin));
      ASSERT_EQ(twin->Connect().Number("select count(*) from pg_prepared_xacts"), 1);
      twin->Connect().Query(new_end + " prepared 't'");
      EXPECT_EQ(Transfer(*twin), result);
    }
  }

  std::string XactFolder() const { return SlruPath(Slru::kXact, version()); }
};

TEST_P(RestoredSnapshot, ShowsNoneOfATransferThatWasHalfDone) { ExpectNoTransferAfterRestore(""); }

TEST_P(RestoredSnapshot, ShowsNoneOfATransferThatBeganBeforeTheCheckpoint) {
  ExpectNoTransferAfterRestore("checkpoint");
}

// Such a checkpoint does not note which transactions were running.
TEST_P(RestoredSnapshot, ShowsNoneOfATransferThatBeganBeforeTheCheckpointWithMinimalWal) {
  for (const rig::Cluster* twin : Twins()) twin->Configure({{"wal_level", "minimal"}});
  ExpectNoTransferAfterRestore("checkpoint");
}

TEST_P(RestoredSnapshot, KeepsAPreparedTransactionThatWasLaterCommitted) {
  ExpectStillPrepared("commit", "rollback", kNoTransfer);
}

TEST_P(RestoredSnapshot, KeepsAPreparedTransactionThatWasLaterRolledBack) {
  ExpectStillPrepared("rollback", "commit", kWholeTransfer);
}

TEST_P(RestoredSnapshot, IsLeftAloneWhileHalfDoneBeneathStandingMounts) {
  const VisibleMount mount(data());
  for (rig::Cluster* twin : Twins()) {
    SCOPED_TRACE(twin->data());
    twin->Start();
    SnapshotHalfATransfer(*twin);
    Restore(*twin, XactFolder());
    rig::Run({{"cat", Segment(*twin)}});  // A read is when a daemon would heal.
    EXPECT_TRUE(InSidecar({"cat", Segment(*twin)}).out ==
                ReadFile(SnapshotOf(*twin) / SegmentName()));
    Restore(*twin, "", "/" + XactFolder());
    twin->Start();
    EXPECT_EQ(Transfer(*twin), kNoTransfer);
    twin->Stop();
  }
}

// At the mount the WAL still has the commit.
TEST_P(RestoredSnapshot, IsLeftAloneByAMountWhileHalfDone) {
  for (rig::Cluster* twin : Twins()) {
    SCOPED_TRACE(twin->data());
    ASSERT_TRUE(Starts(*twin));
    SnapshotHalfATransfer(*twin);
    Restore(*twin, XactFolder());
    if (!IsControl(*twin)) MountAndScrub();
    Restore(*twin, "", "/" + XactFolder());
    ASSERT_TRUE(Starts(*twin));
    EXPECT_EQ(Transfer(*twin), kNoTransfer);
  }
}

TEST_P(RestoredSnapshot, ShowsNoCommitFromAfterTheRecoveryTarget) {
  for (rig::Cluster* twin : Twins()) {
    SCOPED_TRACE(twin->data());
    ASSERT_TRUE(Starts(*twin));
    SnapshotHalfATransfer(
        *twin, "",
        std::string(kInsert100Rows) + "; commit; select pg_create_restore_point('target')");
    const Path archive = twin->data().parent_path() / "archive";
    rig::RunOrThrow({{"cp", "-a", twin->WalFolder(), archive}});
    Restore(*twin);
    twin->ConfigureRecovery({{"restore_command", fmt::format("cp '{}/%f' %p", archive.native())},
                             {"recovery_target_name", "target"},
                             {"recovery_target_action", "promote"}});
    ASSERT_TRUE(Starts(*twin));
    ASSERT_TRUE(
        Eventually([&] { return twin->Connect().Value("select pg_is_in_recovery()") == "f"; }));
    EXPECT_EQ(CountRows(*twin), 100);
    EXPECT_EQ(Transfer(*twin), kNoTransfer);
  }
}

CLOGFS_ON_EACH_VERSION(RestoredSnapshot);

class MadeUpFile : public TwinFixture {
 protected:
  // Returns the right file.
  Bytes AdoptItAndBringTheRightOne(char filling) {
    Bytes right;
    for (rig::Cluster* twin : Twins()) {
      twin->Start();
      twin->Connect().Query(kInsert100Rows);
      twin->Connect().Query(fmt::format("begin; {0}; {0}; rollback", kInsert100Rows));
      twin->Stop();
      right = ReadFile(Segment(*twin));
      WriteFile(Segment(*twin), Bytes(right.size(), filling));
      if (!IsControl(*twin) && MountAndScrub().exit_code != 0) {
        EXPECT_EQ(MountAndScrub({"--allow-damage"}).exit_code, 0);
      }
      WriteFile(Segment(*twin), right);
    }
    EXPECT_FALSE(Mentions(Clogfs({"check"}).out, "The copy is good"));
    return right;
  }

  void ExpectTheRightRows() {
    for (rig::Cluster* twin : Twins()) {
      ASSERT_TRUE(Starts(*twin));
      EXPECT_EQ(CountRows(*twin), 100) << twin->data();
    }
  }
};

TEST_P(MadeUpFile, OfZerosGivesWayToTheRightOne) {
  const Bytes right = AdoptItAndBringTheRightOne('\0');
  EXPECT_EQ(MountAndScrub().exit_code, 0);
  EXPECT_TRUE(ReadFile(Segment(cluster())) == right);
  ExpectTheRightRows();
}

TEST_P(MadeUpFile, OfCommitsGivesWayToTheRightOne) {
  const Bytes right = AdoptItAndBringTheRightOne('\x55');
  EXPECT_EQ(MountAndScrub().exit_code, 0);
  EXPECT_TRUE(ReadFile(Segment(cluster())) == right);
  ExpectTheRightRows();
}

// The power failed when healing had written all but one of the page's sectors.
TEST_P(MadeUpFile, ThatIsLeftHalfHealedIsFinishedByARepair) {
  cluster().Start();
  cluster().Connect().Query(kInsert100Rows);
  cluster().Stop();
  const Bytes right = ReadFile(Segment(cluster()));
  ASSERT_EQ(MountAndScrub().exit_code, 0);
  WriteAt(Segment(cluster()), 512, Bytes(512, right.at(512) == '\x55' ? '\xAA' : '\x55'));

  EXPECT_EQ(MountAndScrub().exit_code, 0) << "no row needs that page";
  const Outcome repaired = Clogfs({"repair", "--apply"});
  EXPECT_EQ(repaired.exit_code, 0) << repaired.out << repaired.err;
  ASSERT_TRUE(Starts(cluster()));
  EXPECT_TRUE(ReadFile(Segment(cluster())) == right);
  EXPECT_EQ(CountRows(cluster()), 100);
}

CLOGFS_ON_EACH_VERSION(MadeUpFile);

class UnseenServer : public TwinFixture {
 protected:
  Outcome SidecarClogfs(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin() + 1, {"-D", data()});
    arguments.insert(arguments.begin(), rig::ClogfsBinary());
    return InSidecar(arguments);
  }

  void ExpectEveryRowToLast(const std::function<void()>& once_running) {
    for (rig::Cluster* twin : Twins()) {
      twin->Start();
      twin->Connect().Query(kInsert100Rows);
      twin->Connect().Query("checkpoint");
      if (!IsControl(*twin)) once_running();
      twin->Connect().Query(kInsert100Rows);
      Evict(*twin);
      if (!IsControl(*twin)) {
        EXPECT_NE(SidecarStatus().at("protected"), true) << "a daemon has a copy to heal from";
      }
      EXPECT_EQ(CountRows(*twin), 200) << twin->data();
    }
  }

  nlohmann::json SidecarStatus() const {
    return nlohmann::json::parse(SidecarClogfs({"status", "--format", "json"}).out);
  }
};

TEST_P(UnseenServer, RefusesAMountFromAnotherNamespace) {
  ExpectEveryRowToLast([&] {
    const Outcome mounted = SidecarClogfs({"mount"});
    EXPECT_EQ(mounted.exit_code, 1);
    EXPECT_TRUE(Mentions(mounted.err, "server is running"));
    EXPECT_EQ(SidecarStatus().at("mounted"), false);
  });
}

TEST_P(UnseenServer, IsNotHealedByADaemonThatWasThereFirst) {
  ASSERT_EQ(SidecarClogfs({"mount", "--visible"}).exit_code, 0);
  ASSERT_TRUE(Eventually([&] { return SidecarStatus().at("scrub_passes") > 0; }));
  // The changed pg_control would be a reason to adopt, and so to have a copy again.
  ExpectEveryRowToLast([&] { EXPECT_TRUE(DeclinesToAdopt()); });
  EXPECT_EQ(SidecarStatus().at("pages_healed"), 0);
}

TEST_P(UnseenServer, RefusesARunFromAnotherNamespace) {
  cluster().Start();
  const Outcome ran = SidecarClogfs({"run", "--", "echo", "the command ran"});
  EXPECT_EQ(ran.exit_code, 1);
  EXPECT_EQ(ran.out, "");
}

TEST_P(UnseenServer, RefusesARepairFromAnotherNamespace) {
  ASSERT_EQ(MountAndScrub().exit_code, 0);
  cluster().Start();
  remove(Segment(cluster()));
  const Outcome repaired = SidecarClogfs({"repair", "--apply"});
  EXPECT_EQ(repaired.exit_code, 1);
  EXPECT_TRUE(Mentions(repaired.err, "server is running"));
  EXPECT_FALSE(exists(Segment(cluster())));
}

CLOGFS_ON_EACH_VERSION(UnseenServer);

class TrueCrash : public TwinFixture {
 protected:
  // Of 200 rows, half commit before the checkpoint. `harm` gets the segment, and what that held
  // at the start and at the checkpoint.
  void ExpectEveryRow(int natively,
                      const std::function<void(const Path&, const Bytes&, const Bytes&)>& harm) {
    for (rig::Cluster* twin : Twins()) {
      const Bytes at_start = ReadFile(Segment(*twin));
      ASSERT_TRUE(Starts(*twin));
      twin->Connect().Query(kInsert100Rows);
      twin->Connect().Query("checkpoint");
      const Bytes at_checkpoint = ReadFile(Segment(*twin));
      twin->Connect().Query(kInsert100Rows);
      Evict(*twin);
      Crash(*twin);
      harm(Segment(*twin), at_start, at_checkpoint);
      ASSERT_TRUE(Starts(*twin));
      EXPECT_EQ(CountRows(*twin), IsControl(*twin) ? natively : 200) << twin->data();
    }
  }
};

TEST_P(TrueCrash, ThatLosesAnUnsyncedPageLosesNoRow) {
  ExpectEveryRow(200, [](const Path& file, const Bytes&, const Bytes& at_checkpoint) {
    WriteFile(file, at_checkpoint);
  });
}

TEST_P(TrueCrash, ThatLeavesAPageFromBeforeTheCheckpointIsHealed) {
  ExpectEveryRow(100, [](const Path& file, const Bytes& at_start, const Bytes&) {
    WriteFile(file, at_start);
  });
}

TEST_P(TrueCrash, ThatLosesTheSegmentIsHealed) {
  ExpectEveryRow(100, [](const Path& file, const Bytes&, const Bytes&) { remove(file); });
}

TEST_P(TrueCrash, IsNotTakenForARestoreThoughManyScatteredTransactionsSpanTheCheckpoint) {
  ASSERT_TRUE(Starts(cluster()));
  rig::Connection batch = cluster().Connect();
  rig::Connection other = cluster().Connect();
  other.Query(kInsert100Rows);
  batch.Query("begin");
  for (int i = 0; i < 100; ++i) {
    batch.Query("savepoint s; insert into ledger values (-1)");
    other.Query("select txid_current()");
  }
  other.Query("checkpoint");
  batch.Query("commit");
  Evict(cluster());
  Crash(cluster());
  remove(Segment(cluster()));
  ASSERT_TRUE(Starts(cluster()));
  EXPECT_EQ(CountRows(cluster()), 200);
  EXPECT_EQ(Status().at("adoptions"), 0);
}

CLOGFS_ON_EACH_VERSION(TrueCrash);

}  // namespace
}  // namespace clogfs::test
