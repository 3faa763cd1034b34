// What repair uses, and repair on a disk that loses power.

#include "tests/clogengine/audit/administrator.h"

namespace clogfs::sim {
namespace {

TEST(Freshness, APageIsUnusableOnceTheCounterHasEnteredItAgain) {
  const ControlFile then{.next_xid = kXidsPerPage + 5, .next_member = 5000};
  const PageId full{{Slru::kXact, 0}, 0};
  const PageId open{{Slru::kXact, 0}, 1};
  EXPECT_EQ(FreshnessOf(open, then, then), Freshness::kUnproven);
  EXPECT_EQ(FreshnessOf(open, then, {.next_xid = kXidsPerPage + 6}), Freshness::kStale);
  EXPECT_EQ(FreshnessOf(full, then, {.next_xid = 0xFFFFFFFF}), Freshness::kUnproven);
  for (const ControlFile& now : {ControlFile{.next_xid_epoch = 1, .next_xid = 4},
                                 {.next_xid_epoch = 1, .next_xid = then.next_xid},
                                 {.next_xid = then.next_xid - 1},
                                 {.system_id = 1, .next_xid = then.next_xid}}) {
    EXPECT_EQ(FreshnessOf(full, then, now), Freshness::kUnusable);
  }
  const PageId members{{Slru::kMembers, 0}, 0};
  EXPECT_EQ(FreshnessOf(members, then, {.next_xid = then.next_xid, .next_member = 0xFFFFFFFF}),
            Freshness::kUnproven);
  EXPECT_EQ(FreshnessOf(members, then, {.next_xid = then.next_xid, .next_member = 7}),
            Freshness::kUnusable);
}

TEST(Freshness, APageOfMultixactsIsStaleOnceAWholeTurnCannotBeRuledOut) {
  const ControlFile then{.checkpoint = 100, .next_multixact = 5000};
  const PageId page{{Slru::kOffsets, 0}, 0};
  constexpr WalLocation kWalOfATurn = uint64_t{32} << 32;
  EXPECT_EQ(FreshnessOf(page, then, {.checkpoint = kWalOfATurn, .next_multixact = 5001}),
            Freshness::kUnproven);
  EXPECT_EQ(FreshnessOf(page, then, {.checkpoint = 100 + kWalOfATurn, .next_multixact = 5001}),
            Freshness::kStale);
  EXPECT_EQ(FreshnessOf(page, then, {.checkpoint = 300, .next_multixact = 5001}, 200),
            Freshness::kStale)
      << "pg_resetwal ran";
}

using Contents = std::vector<std::optional<Bytes>>;

Contents ContentsOf(const DiskImage& image) {
  Contents contents;
  for (const std::string& file : kFiles) contents.push_back(image.ReadFile(file));
  return contents;
}

Bytes ControlThatNeedsTwoPages() {
  return ControlWithXids(
      {.state = ClusterState::kShutDown, .next_xid = 2 * kXidsPerPage, .oldest_xid = 3});
}

// What repair makes of pg_xact/0000, once a tool has changed it through the mount.
std::optional<Bytes> RepairedAfter(const Bytes& content,
                                   const std::function<void(SlruDirectory&)>& change) {
  Administrator administrator(EmptyCluster());
  Cluster& cluster = administrator.cluster();
  cluster.PutFile(kControlFilePath, ControlThatNeedsTwoPages());
  cluster.PutFile(kFiles[0], content);
  cluster.Mount();
  EXPECT_TRUE(cluster.Scrub());
  change(cluster.xact());
  cluster.Unmount();
  administrator.Repair();
  administrator.MountAndScrub();
  return cluster.image().ReadFile(kFiles[0]);
}

TEST(TrashedSegment, UndoesARemovalACutOrZeros) {
  const Bytes good = Commits(2 * kPageBytes);
  const Bytes zeros(kPageBytes, '\0');
  EXPECT_TRUE(good == RepairedAfter(good, [](auto& xact) { xact.Unlink(kToolPid, "0000"); }));
  EXPECT_TRUE(good ==
              RepairedAfter(good, [](auto& xact) { xact.Truncate(kToolPid, "0000", kPageBytes); }));
  EXPECT_TRUE(good ==
              RepairedAfter(good, [&](auto& xact) { xact.Write(kToolPid, "0000", 0, zeros); }));
}

TEST(TrashedSegment, IsNotMixedIntoTheNextFileOfItsName) {
  for (const char filling : {'\0', 'V'}) {
    const Bytes next_turn(kPageBytes, filling);
    EXPECT_TRUE(next_turn == RepairedAfter(Commits(3 * kPageBytes), [&](auto& xact) {
                  xact.Unlink(kToolPid, "0000");
                  xact.Create("0000", 0600);
                  xact.Write(kToolPid, "0000", 0, next_turn);
                }));
  }
}

class DamagedCluster : public testing::Test {
 protected:
  DamagedCluster() {
    Cluster& cluster = first_.cluster();
    cluster.PutFile(kControlFilePath, ControlThatNeedsTwoPages());
    for (const std::string& file : kFiles)
      cluster.PutFile(file, Bytes(2 * kPageBytes, "eVYZ"[file.back() - '0']));
    good_ = ContentsOf(cluster.image());
    first_.MountAndScrub();
    // Zeros that the copy has come to record, so that only the old catalog has the page.
    cluster.PutFile(kFiles[0], Bytes(kPageBytes, '\0') + Bytes(kPageBytes, 'e'));
    cluster.Remove("global/pgsql_tmp.clogfs/pgsql_tmp/valid");
    first_.MountAndScrub();
    cluster.Damage(kFiles[1], kPageBytes + 9);
    cluster.Remove(kFiles[2]);
    cluster.PutFile(kFiles[3], Bytes(100, 'x'));
    cluster.image().SyncEverything();
    damaged_ = ContentsOf(cluster.image());
  }

  void ExpectEachFileOldOrNew(const DiskImage& image) const {
    const Contents contents = ContentsOf(image);
    for (size_t i = 0; i < kFiles.size(); ++i) {
      ASSERT_TRUE(contents[i] == good_[i] || contents[i] == damaged_[i]) << kFiles[i];
    }
  }

  Administrator first_{EmptyCluster()};
  Contents good_;
  Contents damaged_;
};

TEST_F(DamagedCluster, AnInterruptedRepairCanBeFinishedAndCanBeUndone) {
  const std::vector<DiskImage> images = first_.Interruptions([&] { first_.Repair(); });
  ASSERT_TRUE(ContentsOf(first_.cluster().image().OnlyDurable()) == good_);
  for (const DiskImage& image : images) {
    ASSERT_NO_FATAL_FAILURE(ExpectEachFileOldOrNew(image));
    Administrator undoing(image);
    undoing.Undo();
    ASSERT_TRUE(ContentsOf(undoing.cluster().image()) == damaged_);

    Administrator finishing(image);
    finishing.Repair();
    finishing.MountAndScrub();
    ASSERT_TRUE(ContentsOf(finishing.cluster().image()) == good_);
    finishing.Undo();
    ASSERT_TRUE(ContentsOf(finishing.cluster().image()) == damaged_);
  }
}

TEST_F(DamagedCluster, AnInterruptedUndoCanBeFinishedAndIsNeverHealedAway) {
  first_.Repair();
  first_.MountAndScrub();
  for (const DiskImage& image : first_.Interruptions([&] { first_.Undo(); })) {
    ASSERT_NO_FATAL_FAILURE(ExpectEachFileOldOrNew(image));
    Administrator next(image);
    next.MountAndScrub();
    ASSERT_TRUE(ContentsOf(next.cluster().image()) == ContentsOf(image));
    next.Undo();
    ASSERT_TRUE(ContentsOf(next.cluster().image()) == damaged_);
  }
}

TEST_F(DamagedCluster, APageThatNoSourceHasIsNotGuessedAndLeavesNoHole) {
  Cluster& cluster = first_.cluster();
  first_.MountAndScrub();  // Which moves the log's pages into the catalog.
  RemoveTree(*cluster.disk().OpenDirectory("global"), PathOf(StatePart::kTrash));
  cluster.Remove(kFiles[2]);
  const Bytes first_page_of_0002("p\0\0\0\0\2\0", 7);
  auto& rows =
      cluster.image()
          .Edit(cluster.image().Find("global/pgsql_tmp.clogfs/pgsql_tmp/pgsql_tmp.catalog"))
          .rows;
  rows.at(first_page_of_0002) = Share(Bytes(kPageBytes, 'x'));
  first_.Repair();
  EXPECT_FALSE(cluster.image().ReadFile(kFiles[2]));
  EXPECT_FALSE(first_.Look().at(0).verdict.value_or(Verdict{}).copy_has_them);
}

}  // namespace
}  // namespace clogfs::sim
