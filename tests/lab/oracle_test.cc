// The lab's judgements, on made-up observations.

#include <gtest/gtest.h>

#include "lab/bench/results.h"
#include "lab/crash/ledger.h"
#include "tests/expectations.h"

namespace clogfs::lab {
namespace {

using test::Mentions;

const Observation kAbsent;
const Observation kWhole{.parts = {{1, {0, 1}}}};
const Observation kWholeOncePrepared{.prepared = {1}, .parts = {{1, {0, 1}}}};

bool Allows(Fate fate, const Observation& seen) {
  return Discrepancies({{1, {fate, 700, "noon"}}}, seen).empty();
}

TEST(Ledger, AllowsEachFateOnlyItsOwnOutcomes) {
  const std::map<Fate, std::array<bool, 3>> expected = {{Fate::kAborted, {true, false, false}},
                                                        {Fate::kInDoubt, {true, true, true}},
                                                        {Fate::kPrepared, {false, false, true}},
                                                        {Fate::kFinishing, {false, true, true}},
                                                        {Fate::kCommitted, {false, true, false}}};
  for (const auto& [fate, allowed] : expected) {
    EXPECT_EQ(
        (std::array{Allows(fate, kAbsent), Allows(fate, kWhole), Allows(fate, kWholeOncePrepared)}),
        allowed)
        << static_cast<int>(fate);
  }
}

TEST(Ledger, ATransactionInDoubtMustBeWholeOrAbsent) {
  for (const std::multiset<int>& parts :
       {std::multiset{0}, std::multiset{0, 1, 7}, std::multiset{0, 1, 1}}) {
    EXPECT_FALSE(Allows(Fate::kInDoubt, {.parts = {{1, parts}}}));
  }
  EXPECT_FALSE(Allows(Fate::kInDoubt, {.prepared = {1}}));
}

TEST(Ledger, ACommitTimeMustNotChangeOrVanish) {
  for (const char* time : {"noon", "dusk", ""}) {
    Observation seen = kWhole;
    seen.commit_times[1] = time;
    EXPECT_EQ(Allows(Fate::kCommitted, seen), time == std::string("noon"));
  }
}

TEST(Ledger, RowsThatNobodyWroteAreALoss) { EXPECT_EQ(Discrepancies({}, kWhole).size(), 1); }

TEST(Results, ShowMediansWithTheirRangeAndMissedTargets) {
  Results results("name", "setting");
  for (const double sample : {9.0, 1.0, 2.0, 4.0}) results.Add("time, us", "native", sample);
  results.AtLeast("gain", 24, 25);
  results.AtMost("cost", 1.5, 1.6);
  EXPECT_TRUE(Mentions(results.Table(), "3  (1 to 9)"));
  EXPECT_TRUE(Mentions(results.Targets(), "MISSED gain: 24"));
  EXPECT_TRUE(Mentions(results.Targets(), "met    cost: 1.5"));
}

}  // namespace
}  // namespace clogfs::lab
