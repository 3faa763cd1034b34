// The lab's judgements, on made-up observations.

#include <gtest/gtest.h>

#include "lab/bench/results.h"
#include "lab/crash/ledger.h"
#include "lab/soak/growth.h"
#include "lab/soak/harm.h"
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

bool Grows(const std::function<double(int)>& figure, double allowance = 1) {
  Samples samples;
  for (int sample = 0; sample < 120; ++sample) samples.push_back(figure(sample));
  return TrendOf(samples).Grew(allowance);
}

TEST(Growth, ALeakIsFoundEvenBeneathASawtoothOrWhenItStartsLate) {
  EXPECT_TRUE(Grows([](int i) { return 20 + i * 0.06; }));
  EXPECT_TRUE(Grows([](int i) { return 20 + i % 10 + i * 0.3; }));
  EXPECT_TRUE(Grows([](int i) { return i < 90 ? 29 : 30; }, 0));
}

TEST(Growth, WarmingUpASawtoothAndASpikeAreNot) {
  EXPECT_FALSE(Grows([](int i) { return 20 + std::min(i, 50); }));
  EXPECT_FALSE(Grows([](int i) { return 20 + i % 37; }));
  EXPECT_FALSE(Grows([](int i) { return i == 110 ? 60 : 20; }));
  EXPECT_FALSE(Grows([](int /*i*/) { return 29; }, 0));
}

TEST(Harm, ANewWorkerAHealingAnAdoptionAndARefusalAreEachASign) {
  const nlohmann::json sound = {
      {"keeper_pid", 7},           {"worker_pid", 8},    {"protected", true},
      {"server_bypassing", false}, {"adoptions", 1},     {"pages_healed", 0},
      {"pages_lost", 0},           {"copies_mended", 0}, {"barriers_failed", 0}};
  EXPECT_TRUE(SignsOfHarm(sound, sound, "12:00 info: started a new copy\n").empty());
  EXPECT_EQ(SignsOfHarm(sound, sound, "12:00 warning: refused to let rm remove\n").size(), 1);
  for (const char* key : {"worker_pid", "pages_healed", "adoptions"}) {
    nlohmann::json later = sound;
    later[key] = 9;
    EXPECT_TRUE(Mentions(SignsOfHarm(sound, later, "").at(0), key));
  }
}

}  // namespace
}  // namespace clogfs::lab
