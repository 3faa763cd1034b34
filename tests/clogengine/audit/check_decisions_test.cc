// What check needs, and what it excuses.

#include "clogengine/audit/judge/file_rules.h"
#include "tests/clogengine/audit/administrator.h"
#include "tests/wal_file.h"

namespace clogfs::sim {
namespace {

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
  when.truncation = [wal](SegmentId) { return wal; };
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
  EXPECT_EQ(Judged("FFF-", {}, Truncation::kUnknown), Texts{"missing 3"});
  EXPECT_EQ(Judged("----", {}, Truncation::kUnknown).size(), 4U);
  EXPECT_EQ(Judged("----", {}, Truncation::kLogged), Texts{"truncated 0"});
  EXPECT_EQ(Judged("----", {.filled_since = [](SegmentId) { return true; }}, Truncation::kUnknown),
            Texts{"unconfirmed 0"});
}

TEST(Judgement, ACounterThatWasMovedByHandLeavesAHarmlessGap) {
  EXPECT_EQ(Judged("h--h", {.shut_down = true}), Texts{"skipped 0"});
  EXPECT_EQ(Judged("h---", {.shut_down = true}), (Texts{"skipped 0", "missing 3"}));
  EXPECT_EQ(Judged("--Fh", {.shut_down = true}, Truncation::kNone, true), Texts{"skipped 0"});
}

TEST(Judgement, ABackupsFilesMayEndBeforeItsControlFileSays) {
  EXPECT_EQ(Judged("FFh-", {.control_is_ahead = true}), Texts{"unsettled 2"});
  EXPECT_EQ(Judged("F-Fh", {.control_is_ahead = true}), Texts{"missing 1"});
  for (const Xid next : {kXidsPerSegment, kXidsPerSegment + 1}) {
    EXPECT_EQ(
        Judged("F-Fh", {.control_is_ahead = true, .backup_start = ControlFile{.next_xid = next}}),
        Texts{next == kXidsPerSegment ? "unsettled 1" : "missing 1"});
  }
}

TEST(Judgement, ASegmentThatNoDatabaseNeedsWasTruncatedWhateverPgControlSays) {
  const Circumstances when{.shut_down = true, .outlived = [](SegmentId segment) {
                             return segment.number < 1 ? Truncation::kLogged : Truncation::kNone;
                           }};
  EXPECT_EQ(Judged("--Fh", when), (Texts{"truncated 0", "missing 1"}));
}

TEST(Judgement, ATruncationExcusesOnlyWhatItRemoved) {
  const RecentWal wal{.may_lack_truncations = false, .kept_from = {{Slru::kXact, kXidsPerSegment}}};
  EXPECT_EQ(wal.TruncationOf({Slru::kXact, 0}), Truncation::kLogged);
  EXPECT_EQ(wal.TruncationOf({Slru::kXact, 1}), Truncation::kNone);
  EXPECT_EQ(wal.TruncationOf({Slru::kOffsets, 0}), Truncation::kNone);
}

TEST(Judgement, WitnessesAreAskedAboutOnlyTheStartOfAVastGap) {
  size_t asked = 0;
  const Need need = NeedOf({.next_member = 5000U * 32 * 1636}, Slru::kMembers, 1);
  const SegmentsFacts found = {{0, {.file = {S_IFREG}, .size = kPageBytes, .ends_blank = true}}};
  Judge(Slru::kMembers, need, found,
        {.shut_down = true, .was_used = [&](PageId) { return ++asked == 0; }});
  EXPECT_EQ(asked, 65 * kPagesPerSegment - 1);
}

// Pages 0 to 3 of one segment are needed.
std::vector<Finding> FindingsOf(SegmentFacts facts, const Circumstances& when) {
  facts.file = {S_IFREG};
  facts.size = 5 * kPageBytes;
  const Need need = NeedOf({.next_xid = 3 * kXidsPerPage + 5, .oldest_xid = 3}, Slru::kXact);
  std::vector<Finding> findings;
  for (const Verdict& verdict : Judge(Slru::kXact, need, {{0, facts}}, when)) {
    findings.push_back(Describe(verdict, {.data = {"/data", kSimVersion}}));
  }
  WarnOfDisputes(findings);
  return findings;
}

Texts JudgedPages(const SegmentFacts& facts, const Circumstances& when = {}) {
  Texts texts;
  for (const Finding& finding : FindingsOf(facts, when)) {
    texts.push_back(std::string(NameOf(finding.kind)) + " " + PagesText(finding.verdict->pages));
  }
  return texts;
}

TEST(Judgement, ABlankPageIsAnErrorOnlyWithAWitness) {
  const Circumstances odd_ones{.was_used = [](PageId page) { return page.page % 2 == 1; }};
  EXPECT_EQ(JudgedPages({.blank = 0b11110}), Texts{"blank pages 1 to 2"});
  EXPECT_EQ(JudgedPages({.blank = 0b11110}, odd_ones),
            (Texts{"zeroed pages 1, 3", "blank page 2"}));
}

TEST(Judgement, ANeededPageThatIsImpossibleIsAnErrorThoughItHasItsChecksum) {
  EXPECT_EQ(JudgedPages({.recorded = 0b11111, .impossible = 0b10010}), Texts{"impossible page 1"});
}

TEST(Judgement, APageMayBeSubCommittedOnlyWhileACommitMayBeUnderWay) {
  EXPECT_EQ(JudgedPages({.sub_committed = 0b10}), Texts{});
  EXPECT_EQ(JudgedPages({.sub_committed = 0b10}, {.shut_down = true}), Texts{"impossible page 1"});
  EXPECT_EQ(
      JudgedPages({.sub_committed = 0b10}, {.may_be_committing = [](PageId) { return false; }}),
      Texts{"impossible page 1"});
}

TEST(Judgement, ACondemnedPageIsNamedOnce) {
  EXPECT_EQ(JudgedPages({.blank = 0b100, .impossible = 0b1, .condemned = 0b111}),
            (Texts{"impossible page 0", "condemned pages 1 to 2"}));
}

TEST(Judgement, NoHintLeadsToTheLossOfADisputedPage) {
  const auto findings = FindingsOf({.recorded = 0b1111, .damaged = 0b11, .disputed = 0b1}, {});
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_TRUE(findings[0].verdict->disputed);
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
  cluster.PutFile(kControlFilePath, ControlWithXids({.state = ClusterState::kInProduction,
                                                     .checkpoint = test::WalFile::kFirstRecord,
                                                     .redo = test::WalFile::kFirstRecord,
                                                     .timeline = 1,
                                                     .next_xid = kXidsPerPage,
                                                     .oldest_xid = 3}));
  Bytes page(kPageBytes, 'U');
  page[100] = recorded;
  cluster.PutFile(kFiles[0], page);
  administrator.MountAndScrub();
  cluster.Mount();
  cluster.xact().Create("0001", 0600);
  cluster.xact().Write(kToolPid, "0001", 0, Bytes(kPageBytes, '\0'));
  cluster.KillDaemon();
  test::WalFile wal(0);
  wal.AddCheckpoint();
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
    const CheckReport report = Administrator(image).Look();
    ASSERT_EQ(report.Count(Severity::kError), 0U) << report.findings[0].message;
    unsettled += report.Count(Severity::kNote);
  }
  EXPECT_GT(unsettled, 0U);
}

}  // namespace
}  // namespace clogfs::sim
