// What the judge makes of a segment's entries and of clogfs's own copies, with no disk.

#include "clogengine/audit/judge/row_needs.h"
#include "tests/clogengine/audit/administrator.h"
#include "tests/clogengine/audit/given_evidence.h"

namespace clogfs::sim {
namespace {

// XIDs 3 to 99 have been handed out, and all have committed but for 50, which a crash cut off.
class EntryRules : public testing::Test {
 protected:
  static constexpr SourceId kBackup = 3;

  EntryRules() {
    for (Xid xid = 3; xid < 100; ++xid) Set(xid, xid == 50 ? EntryValue() : kCommittedValue);
    good_ = of_.content;
  }

  void Set(Xid xid, EntryValue value) { PutEntry(Slru::kXact, of_.content, xid, value); }
  void Lose() { of_ = {.content = "", .in_use = 1, .lost = 1}; }
  void Crash() {
    bounds_ =
        BoundsUpTo(100, {.checkpoint = ControlFile{.next_xid = 100, .oldest_active_xid = 50}});
    evidence_.unused_from = 120;
  }
  Rebuilt Judged(bool uses_unproven = false) {
    return Rebuild(of_, bounds_, evidence_, uses_unproven);
  }

  // With the rows' needs counted, and the unknown filled in.
  std::pair<Tally, Bytes> Needed(const NeedOptions& options = {}) {
    Scratch scratch;
    RowEvidence rows(bounds_, true, scratch);
    for (const auto& [xid, uses] : evidence_.uses) rows.MarkXid(xid, uses);
    Rebuilt rebuilt = Judged();
    SegmentVerdict verdict;
    RowNeeds(bounds_, evidence_, rows, scratch, options).Take(of_, rebuilt, verdict);
    return {verdict.tally, rebuilt.content};
  }

  Bounds bounds_ = BoundsUpTo(100, {.shut_down = true});
  GivenEvidence evidence_;
  SegmentCase of_{.content = Bytes(kPageBytes, '\0'), .in_use = 1, .readable = 1};
  Bytes good_;
};

TEST_F(EntryRules, APageThatTheEvidenceConfirmsStaysAsItIs) {
  evidence_.claims = {{10, {kCommittedValue, kOwnWal, Strength::kBinding}},
                      {50, {{}, kOwnWal, Strength::kBinding}}};
  const Rebuilt rebuilt = Judged();
  EXPECT_TRUE(rebuilt.rewritten.none());
  EXPECT_EQ(rebuilt.bases[10], kOwnWal);
  EXPECT_EQ(rebuilt.bases[11], kAsInTheFile);
  EXPECT_EQ(rebuilt.bases[100], kUnusedBasis);
}

TEST_F(EntryRules, OneWrongEntryIsMendedAndTwoDiscreditThePage) {
  for (const Xid xid : {10, 11})
    evidence_.claims[xid] = {kCommittedValue, kOwnWal, Strength::kBinding};
  Set(10, kAbortedValue);
  EXPECT_EQ(Judged().contradicted, 1);
  EXPECT_TRUE(Judged().content == good_);
  Set(11, kAbortedValue);
  EXPECT_EQ(Judged().bases[12], kUnknownBasis);
}

TEST_F(EntryRules, AFileMayLackOnlyWhatCameAfterTheRedoPoint) {
  evidence_.claims[50] = {kCommittedValue, kOwnWal, Strength::kRecent};
  EXPECT_EQ(Judged().stale, 0);
  evidence_.claims[50].strength = Strength::kBinding;
  EXPECT_EQ(Judged().stale, 1);
}

TEST_F(EntryRules, TheWalOverrulesABackupAndThenNothingOfThatPageCounts) {
  evidence_.backups = {{kBackup, true, good_, {}, [](WideEntry) { return true; }}};
  Lose();
  EXPECT_EQ(Judged().bases[20], kBackup);
  evidence_.claims[10] = {kAbortedValue, kOwnWal, Strength::kBinding};
  EXPECT_EQ(Judged().bases[20], kUnknownBasis);
}

TEST_F(EntryRules, ABackupOfUnprovenHistoryCountsOnlyWithConsent) {
  evidence_.backups = {{kBackup, false, good_, {}, [](WideEntry) { return true; }}};
  Lose();
  EXPECT_EQ(Judged().bases[20], kUnknownBasis);
  EXPECT_EQ(Judged().withheld.at(kBackup), 96U);
  EXPECT_EQ(Judged(true).bases[20], kBackup);
}

TEST_F(EntryRules, OnlyAHintOfACommitInAListedTableProvesAnything) {
  Lose();
  evidence_.uses = {{10, kHintedCommitted}, {11, kHintedAborted}, {12, kMayBeLookedUp}};
  const Rebuilt rebuilt = Judged();
  EXPECT_EQ(std::tuple(rebuilt.bases[10], rebuilt.bases[11], rebuilt.bases[12]),
            std::tuple(kHintBits, kUnknownBasis, kUnknownBasis));
  EXPECT_EQ(Needed().first.needed, 1U) << "the row that no catalog lists";
}

TEST_F(EntryRules, NoRowNeedsAnEntryOnlyIfEveryRowWasSeen) {
  Lose();
  EXPECT_EQ(Needed().first.needed, 0U);
  for (const Unseen::Cause cause : {Unseen::kMissingTable, Unseen::kUnreadableTable,
                                    Unseen::kUncheckedTable, Unseen::kOutOfTime}) {
    evidence_.seen = {.has_read_rows = true};
    evidence_.seen.Add({cause});
    EXPECT_EQ(Needed().first.needed, 97U) << cause;
  }
}

TEST_F(EntryRules, ACommitThatTheWalLeavesOpenIsInDoubtEvenBeyondTheCheckpoint) {
  Crash();
  for (const Xid xid : {50, 110}) {
    evidence_.claims[xid] = {{}, kOwnWal, Strength::kOpen};
    Set(xid, kAbortedValue);
    EXPECT_EQ(Judged().doubted_outcomes, 0) << "an abort needs no record";
    Set(xid, kCommittedValue);
    EXPECT_EQ(Judged().bases[xid], kDoubtedBasis);
    EXPECT_EQ(Needed().first.needed, 1U) << "replay may bring rows";
    Set(xid, {});
  }
}

TEST_F(EntryRules, SuchACommitIsNoDoubtWhileMoreWalMayFollow) {
  Crash();
  evidence_.unused_from.reset();
  evidence_.claims[50] = {{}, kOwnWal, Strength::kOpen};
  Set(50, kCommittedValue);
  EXPECT_TRUE(Judged().rewritten.none());
}

TEST_F(EntryRules, AnAssumedAbortLeavesAPreparedTransactionPrepared) {
  Crash();
  evidence_.claims[50] = {{}, kOwnWal, Strength::kOpen};
  evidence_.prepared = {50};
  Set(50, kAbortedValue);
  EXPECT_EQ(Judged().doubted_outcomes, 1);
  EXPECT_TRUE(Needed({.assume = kAbortedValue}).second == good_);
}

TEST_F(EntryRules, ABlankPageIsInDoubtOnlyIfARowLooksThereAndNothingAnswers) {
  of_.content.assign(kPageBytes, '\0');
  of_.empty = 1;
  EXPECT_EQ(Judged().doubted_zeros, 0);
  evidence_.uses[50] = kLookedUp;
  EXPECT_EQ(Judged().doubted_zeros, 1);
  evidence_.claims[50] = {{}, kOwnWal, Strength::kBinding};
  EXPECT_EQ(Judged().doubted_zeros, 0);
}

// The segment's three pages are missing.
class CopyRules : public testing::Test {
 protected:
  Restoration Restore(bool allow_stale = false) {
    of_ = {};
    return RestoreFromCopies(of_, {}, {.damaged = 0b111}, evidence_, allow_stale);
  }
  void Offer(PageNumber page, Freshness freshness) {
    evidence_.copies[page] = {"copy", freshness, Commits(kPageBytes)};
  }

  GivenEvidence evidence_;
  SegmentCase of_;
};

TEST_F(CopyRules, APageThatNoCopyHasStaysLostThoughALaterOneComesBack) {
  Offer(0, Freshness::kCertain);
  Offer(2, Freshness::kCertain);
  EXPECT_EQ(Restore().pages, 0b101);
  EXPECT_EQ(of_.lost, 0b010);
  EXPECT_EQ(of_.vouched, 0b101);
}

TEST_F(CopyRules, TheZerosOfAnUnprovenCopyProveNothingAndAStaleOneNeedsConsent) {
  Offer(0, Freshness::kUnproven);
  Offer(1, Freshness::kStale);
  EXPECT_EQ(Restore().withheld, 0b10);
  EXPECT_EQ(of_.vouched, 0);
  EXPECT_TRUE(of_.suspected[0]);
  EXPECT_EQ(Restore(true).pages, 0b11);
  EXPECT_EQ(of_.vouched, 0b11);
}

}  // namespace
}  // namespace clogfs::sim
