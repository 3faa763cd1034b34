// What check needs, and what it excuses.

#include "clogengine/audit/judge/file_rules.h"
#include "tests/clogengine/audit/administrator.h"
#include "tests/clogengine/audit/given_evidence.h"
#include "tests/wal_file.h"

namespace clogfs::sim {
namespace {

Texts Needed(const ControlFile& control, Slru slru, Entry oldest_member = 0) {
  Texts texts;
  for (const auto& [number, pages] : BoundsOf(control, slru, oldest_member).needed) {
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
Texts Judged(std::string_view files, const Bounds& bounds, Truncation wal = Truncation::kNone,
             Xid next_by_wal = 0) {
  SegmentsFacts found;
  for (uint32_t number = 0; number < files.size(); ++number) {
    if (files[number] == '-') continue;
    const bool full = files[number] == 'F';
    found[number] = {
        .file = {S_IFREG}, .size = full ? kSegmentBytes : kPageBytes, .ends_blank = !full};
  }
  GivenEvidence evidence;
  evidence.recent.next_xid = next_by_wal;
  evidence.recent.may_lack_truncations = wal == Truncation::kUnknown;
  if (wal == Truncation::kLogged) evidence.recent.kept_from[Slru::kXact] = 4 * kXidsPerSegment;
  Texts texts;
  for (const Verdict& verdict : JudgeFiles(
           Slru::kXact, found,
           bounds.slrus.empty() ? BoundsUpTo(3 * kXidsPerSegment + 5, bounds) : bounds, evidence)) {
    texts.push_back(std::string(NameOf(verdict.kind)) + " " +
                    std::to_string(verdict.segment.number));
  }
  return texts;
}

TEST(FileRules, OnlyTheWalExcusesAMissingOldSegment) {
  EXPECT_EQ(Judged("-FFh", {.shut_down = true}, Truncation::kLogged), Texts{"missing 0"});
  EXPECT_EQ(Judged("-FFh", {}), Texts{"missing 0"});
  EXPECT_EQ(Judged("--Fh", {}, Truncation::kLogged), Texts{"truncated 0"});
  EXPECT_EQ(Judged("----h", {}, Truncation::kLogged), Texts{"truncated 0"});
  EXPECT_EQ(Judged("F-Fh", {}, Truncation::kLogged), Texts{"unconfirmed 1"});
  EXPECT_EQ(Judged("-F-h", {}, Truncation::kUnknown), (Texts{"unconfirmed 0", "missing 2"}));
  EXPECT_EQ(Judged("FFF-", {}, Truncation::kUnknown), Texts{"missing 3"});
  EXPECT_EQ(Judged("----", {}, Truncation::kUnknown).size(), 4U);
  EXPECT_EQ(Judged("----", {}, Truncation::kLogged), Texts{"truncated 0"});
  EXPECT_EQ(Judged("----", {}, Truncation::kUnknown, 5 * kXidsPerSegment), Texts{"unconfirmed 0"});
}

TEST(FileRules, ACounterThatWasMovedByHandLeavesAHarmlessGap) {
  EXPECT_EQ(Judged("h--h", {.shut_down = true}), Texts{"skipped 0"});
  EXPECT_EQ(Judged("h---", {.shut_down = true}), (Texts{"skipped 0", "missing 3"}));
  EXPECT_EQ(Judged("--Fh", {.shut_down = true, .oldest_is_a_guess = true}), Texts{"skipped 0"});
}

TEST(FileRules, ABackupsFilesMayEndBeforeItsControlFileSays) {
  EXPECT_EQ(Judged("FFh-", {.control_is_ahead = true}), Texts{"unsettled 2"});
  EXPECT_EQ(Judged("F-Fh", {.control_is_ahead = true}), Texts{"missing 1"});
  for (const Xid next : {kXidsPerSegment, kXidsPerSegment + 1}) {
    EXPECT_EQ(
        Judged("F-Fh", {.checkpoint = ControlFile{.next_xid = next}, .control_is_ahead = true}),
        Texts{next == kXidsPerSegment ? "unsettled 1" : "missing 1"});
  }
}

TEST(FileRules, ASegmentThatNoDatabaseNeedsWasTruncatedWhateverPgControlSays) {
  Bounds when = BoundsUpTo(3 * kXidsPerSegment + 5, {.shut_down = true, .databases = {Database{}}});
  when.slrus[Slru::kXact].oldest_in_use = kXidsPerSegment;
  EXPECT_EQ(Judged("--Fh", when), (Texts{"truncated 0", "missing 1"}));
}

TEST(FileRules, ATruncationExcusesOnlyWhatItRemoved) {
  RecentWal wal(kSimVersion, 0);
  wal.may_lack_truncations = false;
  wal.kept_from = {{Slru::kXact, kXidsPerSegment}};
  EXPECT_EQ(wal.TruncationOf({Slru::kXact, 0}), Truncation::kLogged);
  EXPECT_EQ(wal.TruncationOf({Slru::kXact, 1}), Truncation::kNone);
  EXPECT_EQ(wal.TruncationOf({Slru::kOffsets, 0}), Truncation::kNone);
}

TEST(FileRules, WitnessesAreAskedAboutOnlyTheStartOfAVastGap) {
  size_t asked = 0;
  const Bounds bounds{
      .shut_down = true,
      .slrus = {{Slru::kMembers, BoundsOf({.next_member = 5000U * 32 * 1636}, Slru::kMembers, 1)}}};
  const SegmentsFacts found = {{0, {.file = {S_IFREG}, .size = kPageBytes, .ends_blank = true}}};
  GivenEvidence evidence;
  evidence.was_used = [&](PageId) { return ++asked == 0; };
  JudgeFiles(Slru::kMembers, found, bounds, evidence);
  EXPECT_EQ(asked, 65 * kPagesPerSegment - 1);
}

// Pages 0 to 3 of one segment are needed.
std::vector<Finding> FindingsOf(SegmentFacts facts, const Bounds& when = {},
                                GivenEvidence evidence = {}) {
  facts.file = {S_IFREG};
  facts.size = 5 * kPageBytes;
  std::vector<Finding> findings;
  for (const Verdict& verdict :
       JudgeFiles(Slru::kXact, {{0, facts}}, BoundsUpTo(3 * kXidsPerPage + 5, when), evidence)) {
    findings.push_back(Describe(verdict, {.data = {"/data", kSimVersion}}));
  }
  Arrange(findings);
  return findings;
}

Texts JudgedPages(const SegmentFacts& facts, const Bounds& when = {},
                  const GivenEvidence& evidence = {}) {
  Texts texts;
  for (const Finding& finding : FindingsOf(facts, when, evidence)) {
    texts.push_back(std::string(NameOf(finding.kind)) + " " + PagesText(finding.verdict->pages));
  }
  return texts;
}

TEST(FileRules, ABlankPageIsAnErrorOnlyWithAWitness) {
  GivenEvidence odd_ones;
  odd_ones.was_used = [](PageId page) { return page.page % 2 == 1; };
  EXPECT_EQ(JudgedPages({.blank = 0b11110}), Texts{"blank pages 1 to 2"});
  EXPECT_EQ(JudgedPages({.blank = 0b11110}, {}, odd_ones),
            (Texts{"zeroed pages 1, 3", "blank page 2"}));
}

TEST(FileRules, ANeededPageThatIsImpossibleIsAnErrorThoughItHasItsChecksum) {
  EXPECT_EQ(JudgedPages({.recorded = 0b11111, .impossible = 0b10010}), Texts{"impossible page 1"});
}

TEST(FileRules, APageMayBeSubCommittedOnlyWhileACommitMayBeUnderWay) {
  EXPECT_EQ(JudgedPages({.sub_committed = 0b10}), Texts{});
  EXPECT_EQ(JudgedPages({.sub_committed = 0b10}, {.shut_down = true}), Texts{"impossible page 1"});
  GivenEvidence no_commit;
  no_commit.recent.complete = true;
  EXPECT_EQ(JudgedPages({.sub_committed = 0b10}, {}, no_commit), Texts{"impossible page 1"});
}

TEST(FileRules, ACondemnedPageIsNamedOnce) {
  EXPECT_EQ(JudgedPages({.blank = 0b100, .impossible = 0b1, .condemned = 0b111}),
            (Texts{"impossible page 0", "condemned pages 1 to 2"}));
}

TEST(FileRules, NoHintLeadsToTheLossOfADisputedPage) {
  const auto findings = FindingsOf({.recorded = 0b1111, .damaged = 0b11, .disputed = 0b1}, {});
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].kind, FindingKind::kDisputed);
  EXPECT_NE(findings[0].hint.find("keep it with \"clogfs repair -D /data --accept --apply\""),
            std::string::npos);
  EXPECT_EQ(findings[0].hint.find("is good"), std::string::npos);
  EXPECT_EQ(findings[1].hint.find("--apply"), std::string::npos) << "that would restore both";
}

// What check says after a crash, if the byte of XIDs 400 to 403 was recorded as one thing and is
// now another. `replayed` puts the commit of XID 400 after the checkpoint.
Texts KindsAfterACrash(char recorded, char native, bool replayed) {
  Administrator administrator(EmptyCluster());
  Cluster& cluster = administrator.cluster();
  test::WalFile wal(0);
  ControlFile control = wal.AddCheckpoint(kXidsPerPage);
  control.oldest_xid = 3;
  cluster.PutFile(kControlFilePath, ControlWithXids(control));
  Bytes page = Commits(kPageBytes);
  page[100] = recorded;
  cluster.PutFile(kFiles[0], page);
  administrator.MountAndScrub();
  cluster.Mount();
  cluster.xact().Create("0001", 0600);
  cluster.xact().Write(kToolPid, "0001", 0, Bytes(kPageBytes, '\0'));
  cluster.KillDaemon();
  if (replayed) wal.AddCommit(400);
  cluster.disk().OpenDirectory(".")->MakeDirectory("pg_wal", 0700);
  cluster.PutFile(test::WalFile::kPath, wal.Content());
  cluster.Overwrite(kFiles[0], 100, Bytes(1, native));
  return administrator.Kinds();
}

TEST(PowerCut, ExcusesOnlyChangesThatTheServerMakes) {
  EXPECT_EQ(KindsAfterACrash(0b00, 0b11, true), Texts{"unsettled"});
  EXPECT_EQ(KindsAfterACrash(0b11, 0b01, true), Texts{"unsettled"});
  EXPECT_EQ(KindsAfterACrash(0b01, 0b11, false), Texts{"checksum"});
  EXPECT_EQ(KindsAfterACrash(0b10, 0b01, false), Texts{"checksum"});
}

TEST(PowerCut, ExcusesNoChangeToWhatEndedBeforeTheCheckpoint) {
  EXPECT_EQ(KindsAfterACrash(0b00, 0b01, true), Texts{"unsettled"});
  EXPECT_EQ(KindsAfterACrash(0b00, 0b01, false), Texts{"checksum"});
}

// The transactions abort, since a commit would have to be in the WAL.
TEST(PowerCut, NoCrashStateOfABusyServerIsTakenForDamage) {
  Administrator first(EmptyCluster());
  Cluster& cluster = first.cluster();
  for (const std::string& file : kFiles) cluster.PutFile(file, Bytes(2 * kPageBytes, '\2'));
  first.MountAndScrub();
  cluster.Mount();
  cluster.StartServer();
  size_t unsettled = 0;
  for (const DiskImage& image : first.Interruptions([&] {
         for (const char bits : {'\x0A', '\x2A'}) {
           for (const uint64_t offset : {uint64_t{0}, 2 * kPageBytes}) {
             cluster.xact().Write(cluster.backend(), "0001", offset, Bytes(kPageBytes, bits));
           }
           cluster.xact().Unlink(cluster.backend(), bits == '\x0A' ? "0000" : "0002");
           cluster.Checkpoint();
         }
       })) {
    for (const Finding& finding : Administrator(image).Look()) {
      ASSERT_FALSE(finding.IsError()) << finding.message;
      unsettled += finding.kind == FindingKind::kUnsettled;
    }
  }
  EXPECT_GT(unsettled, 0U);
}

}  // namespace
}  // namespace clogfs::sim
