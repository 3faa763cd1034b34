// The real engine against the model. A broken promise is thrown, and names its sequence or seed.
// Each test also requires that it reached the kinds of crash state that it is about.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "clogengine/base/encoding.h"
#include "tests/sim/damage_trial.h"
#include "tests/sim/random_history.h"
#include "tests/sim/restore_trial.h"
#include "tests/sim/sequences.h"

namespace clogfs::sim {
namespace {

Tally OverSequences(size_t most_steps,
                    const std::function<Tally(const Sequence&, uint64_t seed)>& explore) {
  Tally tally;
  uint64_t seed = 0;
  for (const Sequence& sequence : AllSequences(most_steps)) tally += explore(sequence, ++seed);
  return tally;
}

void ExpectBothRecoveries(const Tally& tally, uint64_t at_least) {
  EXPECT_GE(tally.replayed, at_least);
  EXPECT_GE(tally.adopted, at_least);
}

TEST(Promises, HoldAtEveryCrashPointOfUpToThreeOperations) {
  const Tally tally = OverSequences(3, [](const Sequence& sequence, uint64_t seed) {
    return CrashEverywhere(sequence, Mode::kCheckpoint, seed);
  });
  ExpectBothRecoveries(tally, 10'000);
}

TEST(Promises, HoldAtEveryCrashPointInStrictMode) {
  const Tally tally = OverSequences(2, [](const Sequence& sequence, uint64_t seed) {
    return CrashEverywhere(sequence, Mode::kStrict, seed);
  });
  ExpectBothRecoveries(tally, 500);
}

TEST(Promises, HoldAfterAnIoErrorAtAnyCall) {
  const Tally tally = OverSequences(2, [](const Sequence& sequence, uint64_t seed) {
    return FailEverywhere(sequence, EIO, seed);
  });
  ExpectBothRecoveries(tally, 1000);
  EXPECT_GE(tally.faults, 1000);
}

TEST(Promises, HoldWhenTheDiskFillsAtAnyCall) {
  const Tally tally = OverSequences(2, [](const Sequence& sequence, uint64_t seed) {
    return FailEverywhere(sequence, ENOSPC, seed);
  });
  ExpectBothRecoveries(tally, 500);
  EXPECT_GE(tally.faults, 500);
}

TEST(Promises, HoldWhenRecoveryItselfCrashes) {
  ExpectBothRecoveries(OverSequences(1, CrashEverywhereInRecovery), 200);
}

TEST(Promises, HoldWhenTheDiskFailsDuringRecovery) {
  for (const int error : {EIO, ENOSPC}) {
    const Tally tally = OverSequences(1, [&](const Sequence& sequence, uint64_t seed) {
      return FailEverywhereInRecovery(sequence, error, seed);
    });
    EXPECT_GE(tally.faults, 50);
  }
}

TEST(Promises, HoldInLongHistoriesWithConcurrentCallers) {
  Tally tally;
  for (uint64_t seed = 1; seed <= 60; ++seed) tally += RunRandomHistory(seed);
  ExpectBothRecoveries(tally, 1000);
  EXPECT_GE(tally.faults, 100);
  EXPECT_GE(tally.takeovers, 100);
}

TEST(Promises, HoldWhateverIsDamaged) {
  DamageTally tally;
  for (uint64_t seed = 1; seed <= 1000; ++seed) RunDamageTrial(seed, tally);
  const auto count = [&](std::string_view kind, Verdict verdict) {
    return tally.by_kind.at(kind).at(static_cast<size_t>(verdict));
  };
  EXPECT_GE(count("native: stale page", Verdict::kHealed), 25);
  EXPECT_GE(count("native: flipped bit", Verdict::kNamed), 10);
  EXPECT_GE(count("both: native, and log or index", Verdict::kHealed), 15);
  EXPECT_GE(count("catalog: page", Verdict::kMended), 20);
  EXPECT_GE(count("log: flipped bit", Verdict::kAdopted), 20);
  EXPECT_GE(count("both: the same page", Verdict::kRefused), 20);
}

TEST(Promises, HoldWhateverIsRestored) {
  RestoreTally tally;
  for (uint64_t seed = 1; seed <= 1500; ++seed) RunRestoreTrial(seed, tally);
  EXPECT_EQ(tally.size(), 4U);
  for (const auto& [outcome, count] : tally) EXPECT_GE(count, 50U) << outcome;
}

TEST(Histories, RepeatExactlyFromTheirSeed) {
  const auto trace_of = [](uint64_t seed) {
    std::vector<std::string> trace;
    RunRandomHistory(seed, [&](const Call& call) {
      trace.push_back(fmt::format("kind {}, inode {}, {} bytes at {} with CRC {:08x}",
                                  static_cast<int>(call.kind), call.inode, call.data.size(),
                                  call.offset, Crc32c(call.data)));
    });
    return trace;
  };
  for (const uint64_t seed : {1001, 1002}) {
    const std::vector<std::string> first = trace_of(seed);
    const std::vector<std::string> second = trace_of(seed);
    EXPECT_GT(first.size(), 1000U);
    for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
      ASSERT_EQ(first[i], second[i]) << "call " << i << " with seed " << seed;
    }
    EXPECT_EQ(first.size(), second.size());
  }
  EXPECT_TRUE(trace_of(1001) != trace_of(1002));
}

}  // namespace
}  // namespace clogfs::sim
