// What the planner makes of the verdicts, with no disk.

#include "clogengine/audit/repair/planner.h"

#include <gtest/gtest.h>

#include "rig/dice.h"

namespace clogfs::sim {
namespace {

class Planning : public testing::Test {
 protected:
  using Earlier = RepairPlan::Earlier;

  SegmentVerdict& Missing(SegmentNumber number) {
    verdicts_.findings.push_back(
        Describe({FindingKind::kMissing, {Slru::kXact, number}, 1}, view_));
    return verdicts_.segments.emplace_back(SegmentVerdict{{Slru::kXact, number}});
  }
  void FromTheCopy(SegmentNumber number) { Missing(number).restoration.pages = 1; }
  void FromTheWal(SegmentNumber number) {
    SegmentVerdict& one = Missing(number);
    one.lost = one.rebuilt = one.rewritten = 1;
  }
  void Needed(SegmentNumber number) {
    FromTheWal(number);
    verdicts_.segments.back().tally.needed = 1;
    verdicts_.is_blocked = true;
  }
  void Find(FindingKind kind) {
    verdicts_.findings.push_back(Describe(kind, "somewhere", view_.data));
  }

  std::vector<SegmentNumber> Written() const {
    std::vector<SegmentNumber> numbers;
    for (const SegmentVerdict& step : PlanRepair(inputs_).steps)
      numbers.push_back(step.segment.number);
    return numbers;
  }
  size_t Leftovers() const { return PlanRepair(inputs_).leftovers.size(); }

  const ClusterView view_{.data = {"/data", kPostgres18}};
  Verdicts verdicts_{.coverage = {.has_read_rows = true}};
  PlanInputs inputs_{view_.data, verdicts_};
};

TEST_F(Planning, OnlyTheCopyWithItsChecksumsSparesTheReadingOfTables) {
  EXPECT_FALSE(PlanRepair(inputs_).IsCertain());
  FromTheCopy(0);
  EXPECT_TRUE(PlanRepair(inputs_).IsCertain());
  verdicts_.segments[0].restoration.freshness = Freshness::kUnproven;
  EXPECT_FALSE(PlanRepair(inputs_).IsCertain());
}

TEST_F(Planning, WhileRowsNeedAnUnknownEntryOnlyTheCopyIsWritten) {
  FromTheCopy(0);
  FromTheWal(1);
  Needed(2);
  EXPECT_EQ(Written(), std::vector<SegmentNumber>{0});
  EXPECT_EQ(Leftovers(), 2U);
  verdicts_.is_blocked = false;
  EXPECT_EQ(Written().size(), 3U);
  EXPECT_EQ(Leftovers(), 0U);
}

TEST_F(Planning, ACopyWithAHoleIsNotWrittenBeforeTheRowsAreRead) {
  FromTheCopy(0);
  verdicts_.segments[0].lost = 0b10;
  verdicts_.coverage.has_read_rows = false;
  EXPECT_TRUE(Written().empty());
  EXPECT_EQ(Leftovers(), 1U);
}

TEST_F(Planning, AMissingTableIsLeftOverAndStopsNothingThatIsProven) {
  FromTheWal(0);
  Find(FindingKind::kMissingTable);
  EXPECT_EQ(Written().size(), 1U);
  EXPECT_EQ(Leftovers(), 1U);
}

TEST_F(Planning, NothingIsWrittenAfterASourceHasFailed) {
  FromTheCopy(0);
  Find(FindingKind::kMissingFolder);
  Find(FindingKind::kFailedSource);
  verdicts_.coverage.Add({Unseen::kFailedSource});
  EXPECT_TRUE(Written().empty());
  EXPECT_TRUE(PlanRepair(inputs_).directories.empty());
}

TEST_F(Planning, AForeignLinkStopsAllIfItIsWrittenThroughAndIsOtherwiseADoubt) {
  FromTheCopy(0);
  inputs_.linked_folders = {"pg_wal"};
  for (const std::string foreign : {"pg_xact", "global", "pg_wal"}) {
    inputs_.links = [&](const std::string& path) { return path == foreign ? "it is" : ""; };
    const RepairPlan plan = PlanRepair(inputs_);
    const size_t goes_on = foreign == "pg_wal" ? 1 : 0;
    EXPECT_EQ(std::tuple(plan.steps.size(), plan.doubts.size(), plan.leftovers.size()),
              std::tuple(goes_on, goes_on, 1 - goes_on))
        << foreign;
  }
}

TEST_F(Planning, AnInterruptedRepairOfHintsIsFinishedOnlyByOneThatMendsHints) {
  Find(FindingKind::kUnfinishedRepair);
  EXPECT_EQ(PlanRepair(inputs_).earlier, Earlier::kFinished);
  inputs_.interrupted_tables = {"base/1/2"};
  EXPECT_EQ(PlanRepair(inputs_).earlier, Earlier::kLeft);
  EXPECT_EQ(Leftovers(), 1U);
  inputs_.hints.emplace();
  EXPECT_EQ(PlanRepair(inputs_).earlier, Earlier::kFinished);
}

// Whatever else there is, an error on pages that are not written keeps the exit status from 0.
TEST_F(Planning, NoErrorIsBothUnwrittenAndUnreported) {
  rig::Dice dice(22);
  for (int round = 0; round < 2000; ++round) {
    verdicts_ = {.coverage = {.has_read_rows = dice.Percent(80)}};
    const SegmentNumber segments = dice.Between(1, 3);
    for (SegmentNumber number = 0; number < segments; ++number) {
      SegmentVerdict& one = Missing(number);
      one.restoration.pages = dice.Between(0, 1);
      one.lost = dice.Between(0, 1);
      one.rebuilt = dice.Between(0, 1);
      one.tally.needed = dice.Percent(20) ? 1 : 0;
      verdicts_.is_blocked |= one.tally.needed > 0;
    }
    const RepairPlan plan = PlanRepair(inputs_);
    for (const SegmentVerdict& one : verdicts_.segments) {
      const bool is_written =
          std::ranges::count(plan.steps, one.segment, &SegmentVerdict::segment) > 0;
      const bool is_left =
          std::ranges::count(plan.leftovers, PathOf(one.segment, kPostgres18), &Leftover::file) > 0;
      ASSERT_NE(is_written, is_left) << round;
    }
  }
}

}  // namespace
}  // namespace clogfs::sim
