// What the commands make of a copy whose lineage is no longer certain.

#include "tests/clogengine/audit/administrator.h"

namespace clogfs::sim {
namespace {

// A cluster that clogfs recorded, and whose server has since run once without it.
class DistrustedCopy : public testing::Test {
 protected:
  void Record(Xid next_xid) {
    control_.next_xid = next_xid;
    Put(kControlFilePath, ControlWithXids(control_));
    good_ = Commits(std::min<uint64_t>(next_xid / 4, kSegmentBytes));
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
  const Bytes early_ = Commits(181) + Bytes(kPageBytes - 181, '\0');
  const RescueOptions by_name_{.wanted = {.segments = {{Slru::kXact, 0}}}};
};

TEST_F(DistrustedCopy, AnOldFileGetsBackTheStatusesThatItsPresentPageLacks) {
  Record(2 * kXidsPerPage);
  for (const bool adopted : {false, true}) {
    Put(kFiles[0], early_);
    if (adopted) MountAndScrub();
    const RepairPlan plan = administrator_.Repair();
    EXPECT_TRUE(plan.leftovers.empty());
    EXPECT_EQ(plan.steps.at(0).restoration.freshness, Freshness::kUnproven);
    EXPECT_TRUE(Native() == good_) << adopted;
  }
  MountAndScrub();
  EXPECT_TRUE(Native() == good_);
}

TEST_F(DistrustedCopy, AFileThatWasMadeUpOfCommitsIsNoSource) {
  control_.next_xid = kXidsPerPage + 724;
  Put(kControlFilePath, ControlWithXids(control_));
  Put(kFiles[0], Bytes(2 * kPageBytes, 'U'));
  MountAndScrub();
  for (const bool trusted : {true, false}) {
    if (!trusted) RunWithoutClogfs();
    Put(kFiles[0], early_);
    EXPECT_FALSE(administrator_.Repair().leftovers.empty());
    EXPECT_TRUE(Native() == early_) << trusted;
  }
}

TEST_F(DistrustedCopy, APageThatTheSourceContradictsIsLeftAndNamed) {
  Record(2 * kXidsPerPage);
  const Bytes with_an_abort = "@V" + early_.substr(2);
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
  const Bytes edited = "@T" + good_.substr(2);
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

TEST_F(DistrustedCopy, AnImpossiblePageComesBackFromTheOldCopy) {
  Record(2 * kXidsPerPage);
  for (const char* garbage : {"x", "\xFF"}) {
    Put(kFiles[0], good_.substr(0, kPageBytes) + Bytes(kPageBytes, *garbage));
    EXPECT_EQ(administrator_.Kinds(), Texts{"impossible"});
    EXPECT_TRUE(administrator_.Ask(kXidsPerPage).damaged);
    EXPECT_TRUE(administrator_.Repair().leftovers.empty());
    EXPECT_TRUE(Native() == good_);
  }
}

TEST_F(DistrustedCopy, ACondemnedPageIsReplacedOnlyByOneThatHasAllThatItHas) {
  Record(2 * kXidsPerPage);
  administrator_.Mark([](SegmentFacts& facts) { facts.condemned.set(0); });
  const Bytes written_on = "@V" + early_.substr(2) + good_.substr(kPageBytes);
  Put(kFiles[0], written_on);
  EXPECT_EQ(administrator_.Kinds(), Texts{"condemned"});
  EXPECT_EQ(administrator_.Repair().leftovers.size(), 1U) << "the copy is no source of it";
  administrator_.cluster().Remove("global/pgsql_tmp.clogfs/pgsql_tmp/valid");
  administrator_.cluster().Mount();
  administrator_.cluster().Unmount();
  EXPECT_EQ(administrator_.Repair().leftovers.size(), 1U);
  EXPECT_TRUE(Native() == written_on);

  Put(kFiles[0], early_ + good_.substr(kPageBytes));
  EXPECT_TRUE(administrator_.Repair().steps.at(0).restoration.contradicts_copy);
  EXPECT_TRUE(Native() == good_);
}

TEST_F(DistrustedCopy, OnlyACommitFromBeforeItsLastCheckpointIsAWitness) {
  control_.state = ClusterState::kInProduction;
  for (const Xid oldest_active : {kXidsPerPage, kXidsPerPage + 1}) {
    control_.oldest_active_xid = oldest_active;
    Record(3 * kXidsPerPage);
    administrator_.cluster().Overwrite(kFiles[0], kPageBytes, Bytes(kPageBytes, '\0'));
    EXPECT_EQ(administrator_.Kinds(), Texts{oldest_active > kXidsPerPage ? "zeroed" : "blank"});
  }
}

TEST_F(DistrustedCopy, ThePagesAloneAreJudgedThroughTheSurveyAndWithinTheTimeGiven) {
  Record(3 * kXidsPerPage);
  administrator_.cluster().Overwrite(kFiles[0], kPageBytes, Bytes(kPageBytes, '\0'));
  Put("pg_xact/stray", "");
  // The same cluster with nothing where the mounts would be.
  Cluster covered(administrator_.cluster().image());
  const std::shared_ptr<Directory> folder = covered.disk().OpenDirectory(".");
  for (const char* path : {kControlFilePath, "pg_xact", "pg_multixact", "pg_commit_ts"})
    RemoveTree(*folder, path);
  const auto findings_within = [&](int seconds) {
    ClusterView view = administrator_.View();
    view.folder = folder;
    view.open_store = covered.disk().Stores();
    return Judge(std::move(view), {.evidence = {.time = std::chrono::seconds(seconds)}})
        .JudgeForAStart()
        .findings;
  };
  ASSERT_EQ(findings_within(60).size(), 1U);
  EXPECT_EQ(findings_within(60).at(0).kind, FindingKind::kZeroed);
  EXPECT_EQ(findings_within(0).at(0).kind, FindingKind::kBlank);
}

TEST_F(DistrustedCopy, ABlankPageDoesNotSayThatATransactionAborted) {
  Record(2 * kXidsPerPage);
  Put(kFiles[0], early_ + Bytes(kPageBytes, '\0'));
  for (const Xid xid : {725U, kXidsPerPage + 1}) {
    EXPECT_EQ(administrator_.Ask(xid).status, XactStatus::kCommitted) << "by the old copy";
  }
  RemoveTree(*administrator_.View().folder, "global/pgsql_tmp.clogfs");
  EXPECT_EQ(administrator_.Ask(725).status, XactStatus::kAborted);
  const Explanation answer = administrator_.Ask(kXidsPerPage + 1);
  EXPECT_EQ(answer.status, XactStatus::kUnknown);
  EXPECT_TRUE(answer.notes.at(0).ends_with(administrator_.Look().at(0).hint));
}

}  // namespace
}  // namespace clogfs::sim
