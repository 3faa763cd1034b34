// The decisions of check and repair, and repair on a disk that loses power.

#include <gtest/gtest.h>

#include "clogengine/audit/judgement.h"
#include "clogengine/audit/native_survey.h"
#include "clogengine/audit/repair.h"
#include "tests/sim/cluster.h"

namespace clogfs::sim {
namespace {

using Texts = std::vector<std::string>;

constexpr Xid kXidsPerPage = EntriesPerPage(Slru::kXact);
constexpr Xid kXidsPerSegment = kPagesPerSegment * kXidsPerPage;

Texts Needed(const ControlFile& control, Slru slru, std::optional<Entry> oldest_member = {}) {
  Texts texts;
  for (const auto& [number, pages] : NeedOf(control, slru, oldest_member).segments) {
    texts.push_back(SegmentName({slru, number}) + " " + PagesText(pages));
  }
  return texts;
}

TEST(Needs, ThePageOfTheNextEntryCountsOnlyOnceItIsInUse) {
  EXPECT_EQ(Needed({.next_xid = kXidsPerSegment, .oldest_xid = kXidsPerPage}, Slru::kXact),
            Texts{"0000 pages 1 to 31"});
  EXPECT_EQ(Needed({.next_xid = kXidsPerSegment + 1, .oldest_xid = kXidsPerPage}, Slru::kXact),
            (Texts{"0000 pages 1 to 31", "0001 page 0"}));
  EXPECT_EQ(Needed({.next_xid = 3, .oldest_xid = 0xFFFFFF00}, Slru::kXact), Texts{"0FFF page 31"});
  EXPECT_EQ(Needed({.next_member = 0}, Slru::kMembers), Texts{});
}

TEST(Needs, AMadeUpOldestXidDoesNotReachBeforeTheFirst) {
  const Xid made_up = 600U - 2'000'000'000U;
  EXPECT_EQ(Needed({.next_xid = 600, .oldest_xid = made_up}, Slru::kXact), Texts{"0000 page 0"});
}

TEST(Needs, WrapRoundInAllFourSlrus) {
  const ControlFile control{.next_xid = 10,
                            .oldest_xid = 0xFFFFFFF0,
                            .next_multixact = 10,
                            .next_member = 10,
                            .oldest_multixact = 0xFFFFFFF0,
                            .oldest_commit_ts_xid = 0xFFFFFFF0,
                            .newest_commit_ts_xid = 9,
                            .tracks_commit_ts = true};
  EXPECT_EQ(Needed(control, Slru::kXact), (Texts{"0FFF page 31", "0000 page 0"}));
  EXPECT_EQ(Needed(control, Slru::kCommitTs), (Texts{"28028 page 0", "0000 page 0"}));
  EXPECT_EQ(Needed(control, Slru::kOffsets), (Texts{"FFFF page 31", "0000 page 0"}));
  EXPECT_EQ(Needed(control, Slru::kMembers, 0xFFFFFFF0), (Texts{"14078 page 5", "0000 page 0"}));
}

// Segments 0 to 3 are needed. In `files`, F is a full one, h ends half used, and - is missing.
Texts Judged(std::string_view files, Circumstances when, Truncation wal = Truncation::kNone,
             bool guessed = false) {
  Need need = NeedOf({.next_xid = 3 * kXidsPerSegment + 5, .oldest_xid = 3}, Slru::kXact);
  need.oldest_is_a_guess = guessed;
  SegmentsFacts found;
  for (uint32_t number = 0; number < files.size(); ++number) {
    if (files[number] == '-') continue;
    const bool full = files[number] == 'F';
    found[number] = {
        .file = {S_IFREG}, .size = full ? kSegmentBytes : kPageBytes, .ends_blank = !full};
  }
  when.truncation = [wal] { return wal; };
  Texts texts;
  for (const Verdict& verdict : Judge(Slru::kXact, need, found, when)) {
    texts.push_back(std::string(NameOf(verdict.kind)) + " " +
                    std::to_string(verdict.segment.number));
  }
  return texts;
}

TEST(Judgement, OnlyTheWalExcusesAMissingOldSegment) {
  EXPECT_EQ(Judged("-FFh", {.shut_down = true}, Truncation::kLogged), Texts{"missing 0"});
  EXPECT_EQ(Judged("-FFh", {}), Texts{"missing 0"});
  EXPECT_EQ(Judged("--Fh", {}, Truncation::kLogged), Texts{"truncated 0"});
  EXPECT_EQ(Judged("----h", {}, Truncation::kLogged), Texts{"truncated 0"});
  EXPECT_EQ(Judged("F-Fh", {}, Truncation::kLogged), Texts{"unconfirmed 1"});
  EXPECT_EQ(Judged("-F-h", {}, Truncation::kUnknown), (Texts{"unconfirmed 0", "missing 2"}));
  EXPECT_EQ(Judged("FFF-", {}, Truncation::kLogged), Texts{"missing 3"});
  EXPECT_EQ(Judged("----", {}, Truncation::kLogged).size(), 4U);
}

TEST(Judgement, ACounterThatWasMovedByHandLeavesAHarmlessGap) {
  EXPECT_EQ(Judged("h--h", {.shut_down = true}), Texts{"skipped 0"});
  EXPECT_EQ(Judged("h---", {.shut_down = true}), (Texts{"skipped 0", "missing 3"}));
  EXPECT_EQ(Judged("--Fh", {.shut_down = true}, Truncation::kNone, true), Texts{"skipped 0"});
}

TEST(Judgement, ABackupsFilesMayEndBeforeItsControlFileSays) {
  EXPECT_EQ(Judged("FFh-", {.control_is_ahead = true}), Texts{"unsettled 2"});
  EXPECT_EQ(Judged("F-Fh", {.control_is_ahead = true}), Texts{"missing 1"});
}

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

template <typename Integer>
void PutAt(Bytes& bytes, size_t offset, Integer value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

TEST(WalScan, FindsARecordWhereverAPageBoundaryCutsIt) {
  constexpr WalLocation kStart = 2 * kPageBytes;  // The files have two pages each.
  for (const uint32_t room : {8, 16, 24, 40}) {
    Bytes wal(2 * kPageBytes, '\0');
    PutAt(wal, 8, kStart);
    PutAt<uint32_t>(wal, 24, kPageBytes - 24 - room);
    PutAt<uint32_t>(wal, kPageBytes - room, 40);
    PutAt<uint16_t>(wal, kPageBytes - room + 16 + (room <= 16 ? 24 : 0), 0x0310);
    PutAt<uint16_t>(wal, kPageBytes + 2, room < 40 ? 1 : 0);
    PutAt(wal, kPageBytes + 8, kStart + kPageBytes);
    PutAt<uint32_t>(wal, kPageBytes + 16, 40 - room);
    Cluster cluster;
    const std::unique_ptr<Directory> data = cluster.disk().OpenDirectory(".");
    data->MakeDirectory("pg_wal", 0700);
    cluster.PutFile("pg_wal/000000010000000000000001", wal);
    EXPECT_EQ(TruncationSince(*data, kSimVersion, Slru::kXact, kStart), Truncation::kLogged);
    EXPECT_EQ(TruncationSince(*data, kSimVersion, Slru::kMembers, kStart), Truncation::kNone);
    EXPECT_EQ(TruncationSince(*data, kSimVersion, Slru::kMembers, 0), Truncation::kUnknown);
  }
}

// What the commands do, on a simulated disk.
class Administrator {
 public:
  explicit Administrator(DiskImage image) : cluster_(std::move(image)) {
    cluster_.clock().Advance(std::chrono::seconds(cluster_.image().serial()));
  }

  Cluster& cluster() { return cluster_; }

  CheckReport Look() { return Check(View(), cluster_.disk().Stores(), SlrusOf(kSimVersion)); }

  Texts Kinds() {
    Texts kinds;
    for (const Finding& finding : Look().findings) kinds.emplace_back(NameOf(finding.kind));
    return kinds;
  }

  Explanation Ask(Xid xid) { return Explain(View(), cluster_.disk().Stores(), {xid}); }

  RepairPlan Repair(const RepairWishes& wishes = {}) {
    const ClusterView view = View();
    Sources sources(view, cluster_.disk().Stores());
    RepairPlan plan = PlanRepair(view, Look(), sources, wishes);
    Repairer(view, cluster_.disk(), cluster_.clock()).Apply(plan, sources);
    return plan;
  }

  void Undo() {
    const ClusterView view = View();
    Repairer repairer(view, cluster_.disk(), cluster_.clock());
    repairer.Undo(repairer.PlanUndo());
  }

  void MountAndScrub(const EngineSettings& settings = SmallSettings()) {
    cluster_.Mount(settings);
    EXPECT_TRUE(cluster_.Scrub());
    cluster_.Unmount();
  }

  // Runs `action`, and returns the disks that a kill or a power cut at any point could leave.
  std::vector<DiskImage> Interruptions(const std::function<void()>& action) {
    std::vector<DiskImage> images;
    Random random(7);
    const auto note = [&] {
      images.insert(images.end(), {cluster_.image(), cluster_.image().OnlyDurable()});
      for (int cut = 0; cut < 4; ++cut) images.push_back(cluster_.image().AfterPowerCut(random));
    };
    cluster_.disk().Observe([&](const Call& call) {
      if (call.kind != Call::Kind::kRead) note();
      return 0;
    });
    action();
    cluster_.disk().Observe({});
    note();
    return images;
  }

 private:
  ClusterView View() {
    return ViewNativeFiles({"/data", kSimVersion}, cluster_.disk().OpenDirectory("."),
                           cluster_.disk().Stores(), false);
  }

  Cluster cluster_;
};

using Contents = std::vector<std::optional<Bytes>>;

const Texts kFiles = {"pg_xact/0000", "pg_xact/0001", "pg_xact/0002", "pg_xact/0003"};

Contents ContentsOf(const DiskImage& image) {
  Contents contents;
  for (const std::string& file : kFiles) contents.push_back(image.ReadFile(file));
  return contents;
}

Bytes ControlWithXids(const ControlFile& fields) {
  Bytes control = ControlImage(fields);
  PutAt(control, 48, fields.timeline);
  PutAt(control, 64, fields.next_xid);
  PutAt(control, 84, fields.oldest_xid);
  PutAt(control, 120, fields.oldest_active_xid);
  PutAt(control, 288, Crc32c({control.data(), 288}));
  return control;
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
  const Bytes good(2 * kPageBytes, 'U');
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
    EXPECT_TRUE(next_turn == RepairedAfter(Bytes(3 * kPageBytes, 'U'), [&](auto& xact) {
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
      cluster.PutFile(file, Bytes(2 * kPageBytes, file.back()));
    good_ = ContentsOf(cluster.image());
    first_.MountAndScrub();
    // Zeros that the copy has come to record, so that only the old catalog has the page.
    cluster.PutFile(kFiles[0], Bytes(kPageBytes, '\0') + Bytes(kPageBytes, '0'));
    cluster.Remove("global/pgsql_tmp.clogfs/valid");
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
  RemoveTree(*cluster.disk().OpenDirectory("global"), kTrashFolder);
  cluster.Remove(kFiles[2]);
  const Bytes first_page_of_0002("p\0\0\0\0\2\0", 7);
  auto& rows = cluster.image().Edit(cluster.image().Find("global/pgsql_tmp.clogfs/catalog")).rows;
  rows.at(first_page_of_0002) = Share(Bytes(kPageBytes, 'x'));
  first_.Repair();
  EXPECT_FALSE(cluster.image().ReadFile(kFiles[2]));
  EXPECT_FALSE(first_.Look().findings.at(0).verdict.value_or(Verdict{}).copy_has_them);
}

// A cluster that clogfs recorded, and whose server has since run once without it.
class DistrustedCopy : public testing::Test {
 protected:
  void Record(Xid next_xid) {
    control_.next_xid = next_xid;
    Put(kControlFilePath, ControlWithXids(control_));
    good_.assign(std::min<uint64_t>(next_xid / 4, kSegmentBytes), 'U');
    Put(kFiles[0], good_);
    if (next_xid > kXidsPerSegment) Put(kFiles[1], Bytes(kPageBytes, 'U'));
    MountAndScrub();
    RunWithoutClogfs();
  }

  // With room to record a full segment.
  void MountAndScrub() { administrator_.MountAndScrub({.log_bytes = 2 * kMiB}); }

  void RunWithoutClogfs() {
    ++control_.checkpoint;
    Put(kControlFilePath, ControlWithXids(control_));
  }

  void Put(const std::string& path, ByteView bytes) {
    administrator_.cluster().PutFile(path, bytes);
  }
  Bytes Native() { return administrator_.cluster().image().ReadFile(kFiles[0]).value_or(""); }

  ControlFile control_{.state = ClusterState::kShutDown, .oldest_xid = 3};
  Administrator administrator_{EmptyCluster()};
  Bytes good_;
  // The first page, as it was before XID 724.
  const Bytes early_ = Bytes(181, 'U') + Bytes(kPageBytes - 181, '\0');
  const RepairWishes by_name_{.segments = {{Slru::kXact, 0}}};
};

TEST_F(DistrustedCopy, AnOldFileGetsBackTheStatusesThatItsPresentPageLacks) {
  Record(2 * kXidsPerPage);
  for (const bool adopted : {false, true}) {
    Put(kFiles[0], early_);
    if (adopted) MountAndScrub();
    const RepairPlan plan = administrator_.Repair();
    EXPECT_TRUE(plan.leftovers.empty());
    EXPECT_EQ(plan.steps.at(0).freshness, Freshness::kUnproven);
    EXPECT_TRUE(Native() == good_) << adopted;
  }
  MountAndScrub();
  EXPECT_TRUE(Native() == good_);
}

TEST_F(DistrustedCopy, APageThatTheSourceContradictsIsLeftAndNamed) {
  Record(2 * kXidsPerPage);
  const Bytes with_an_abort = "V" + early_.substr(1);
  Put(kFiles[0], with_an_abort);
  EXPECT_EQ(administrator_.Repair().leftovers.size(), 1U);
  EXPECT_TRUE(Native().starts_with(with_an_abort));
}

TEST_F(DistrustedCopy, ACommitOnAnotherTimelineIsNotCarriedOver) {
  Record(2 * kXidsPerPage);
  ++control_.timeline;
  RunWithoutClogfs();
  Put(kFiles[0], early_);
  EXPECT_EQ(administrator_.Repair().leftovers.size(), 1U);
  EXPECT_TRUE(Native().starts_with(early_));
}

TEST_F(DistrustedCopy, AnAdoptedEditIsReversedOnlyOnRequest) {
  Record(2 * kXidsPerPage);
  const Bytes edited = "T" + good_.substr(1);
  Put(kFiles[0], edited);
  MountAndScrub();
  administrator_.cluster().Damage(kFiles[0], kPageBytes);
  administrator_.Repair();
  EXPECT_TRUE(Native() == edited);
  administrator_.Repair(by_name_);
  EXPECT_TRUE(Native() == good_);
}

TEST_F(DistrustedCopy, PagesThatWereRecordedWereNotSkipped) {
  Record(kXidsPerSegment + kXidsPerPage);
  for (const bool adopted : {false, true}) {
    Put(kFiles[0], early_);
    if (adopted) MountAndScrub();
    EXPECT_EQ(administrator_.Kinds(), Texts{"short"});
    EXPECT_TRUE(administrator_.Ask(kXidsPerPage).damaged);
    EXPECT_TRUE(administrator_.Repair().leftovers.empty());
    EXPECT_TRUE(Native() == good_);
  }
}

TEST_F(DistrustedCopy, AGapThatNoSourceHasIsAWarningUntilItIsAskedFor) {
  Record(kXidsPerPage);
  control_.next_xid = kXidsPerSegment + kXidsPerPage;
  RunWithoutClogfs();
  Put(kFiles[0], good_.substr(0, 181) + early_.substr(181));
  Put(kFiles[1], good_);
  EXPECT_EQ(administrator_.Kinds(), Texts{"skipped"});
  EXPECT_TRUE(administrator_.Repair().leftovers.empty());
  EXPECT_TRUE(administrator_.Ask(kXidsPerPage).damaged);
  EXPECT_EQ(administrator_.Repair(by_name_).leftovers.size(), 1U);
}

TEST_F(DistrustedCopy, WhatPrecedesAMadeUpOldestXidIsNoErrorButComesBack) {
  Record(kXidsPerSegment + kXidsPerPage);
  control_.oldest_xid = control_.next_xid - 2'000'000'000U;
  RunWithoutClogfs();
  administrator_.cluster().Remove(kFiles[0]);
  EXPECT_EQ(administrator_.Kinds(), Texts{"skipped"});
  administrator_.Repair();
  EXPECT_TRUE(Native() == good_);
}

TEST_F(DistrustedCopy, ABlankPageDoesNotSayThatATransactionAborted) {
  Record(2 * kXidsPerPage);
  Put(kFiles[0], early_ + Bytes(kPageBytes, '\0'));
  EXPECT_EQ(administrator_.Ask(725).status, XactStatus::kAborted);
  const Explanation answer = administrator_.Ask(kXidsPerPage + 1);
  EXPECT_EQ(answer.status, XactStatus::kUnknown);
  EXPECT_TRUE(answer.notes.at(0).ends_with(administrator_.Look().findings.at(0).hint));
}

// What check says after a crash, if the byte of XIDs 400 to 403 was recorded as one thing and is
// now another. `logged` has the server write the page before the crash.
Texts KindsAfterACrash(char recorded, char native, Xid oldest_active, bool logged = false) {
  Administrator administrator(EmptyCluster());
  Cluster& cluster = administrator.cluster();
  cluster.PutFile(kControlFilePath, ControlWithXids({.state = ClusterState::kInProduction,
                                                     .next_xid = kXidsPerPage,
                                                     .oldest_xid = 3,
                                                     .oldest_active_xid = oldest_active}));
  Bytes page(kPageBytes, 'U');
  page[100] = recorded;
  cluster.PutFile(kFiles[0], page);
  administrator.MountAndScrub();
  cluster.Mount();
  page.back() = 'V';
  cluster.xact().Create("0001", 0600);
  cluster.xact().Write(kToolPid, logged ? "0000" : "0001", 0, page);
  cluster.KillDaemon();
  cluster.Overwrite(kFiles[0], 100, Bytes(1, native));
  return administrator.Kinds();
}

TEST(PowerCut, ExcusesOnlyChangesThatTheServerMakes) {
  EXPECT_EQ(KindsAfterACrash(0b00, 0b11, 0), Texts{"unsettled"});
  EXPECT_EQ(KindsAfterACrash(0b11, 0b01, 0), Texts{"unsettled"});
  EXPECT_EQ(KindsAfterACrash(0b01, 0b11, 0), Texts{"checksum"});
  EXPECT_EQ(KindsAfterACrash(0b10, 0b11, 0), Texts{"checksum"});
}

TEST(PowerCut, ExcusesNoChangeToWhatEndedBeforeTheCheckpoint) {
  for (const bool logged : {false, true}) {
    EXPECT_EQ(KindsAfterACrash(0b00, 0b01, 400, logged), Texts{"unsettled"});
    EXPECT_EQ(KindsAfterACrash(0b00, 0b01, 401, logged), Texts{"checksum"});
  }
}

TEST(PowerCut, NoCrashStateOfABusyServerIsTakenForDamage) {
  Administrator first(EmptyCluster());
  Cluster& cluster = first.cluster();
  for (const std::string& file : kFiles) cluster.PutFile(file, Bytes(2 * kPageBytes, '\1'));
  first.MountAndScrub();
  cluster.Mount();
  cluster.StartServer();
  size_t unsettled = 0;
  for (const DiskImage& image : first.Interruptions([&] {
         for (const char bits : {'\5', '\x15'}) {
           for (const uint64_t offset : {uint64_t{0}, 2 * kPageBytes}) {
             cluster.xact().Write(cluster.backend(), "0001", offset, Bytes(kPageBytes, bits));
           }
           cluster.xact().Unlink(cluster.backend(), bits == '\5' ? "0000" : "0002");
           cluster.Checkpoint();
         }
       })) {
    const CheckReport report = Administrator(image).Look();
    ASSERT_EQ(report.Count(Severity::kError), 0U) << report.findings[0].message;
    unsettled += report.Count(Severity::kNote);
  }
  EXPECT_GT(unsettled, 0U);
}

}  // namespace
}  // namespace clogfs::sim
