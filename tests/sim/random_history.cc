#include "tests/sim/random_history.h"

#include <fmt/core.h>

#include "tests/sim/violation.h"
#include "tests/sim/workload.h"

namespace clogfs::sim {
namespace {

constexpr int kRunsInAHistory = 6;
constexpr uint64_t kMostRoundsInARun = 5;
constexpr int kCallers = 3;
constexpr int kStepsInARound = 12;
constexpr uint64_t kOddsOfACrashPoint = 24;

using Weights = std::vector<std::pair<Operation, int>>;

// Each history leaves some operations out. With all of them at once, protection would seldom stay
// on for long enough to reuse the log.
std::vector<Operation> Mix(const Weights& always, const Weights& sometimes, Random& random) {
  std::vector<Operation> mix;
  for (const auto& [operation, weight] : always) mix.insert(mix.end(), weight, operation);
  for (const auto& [operation, weight] : sometimes) {
    if (random.OneIn(2)) mix.insert(mix.end(), weight, operation);
  }
  return mix;
}

EngineSettings RandomSettings(Random& random) {
  EngineSettings settings = SmallSettings();
  if (random.OneIn(4)) settings.mode = Mode::kStrict;
  settings.log_bytes += random.Below(128 * kKiB);
  settings.cache_bytes = (2 + random.Below(24)) * kPageBytes;
  if (random.OneIn(4)) settings.most_unsynced_files = 4;
  if (random.OneIn(4)) settings.most_unsynced_bytes = 4 * kPageBytes;
  if (random.OneIn(2)) settings.trash_bytes = 8 * kPageBytes;
  return settings;
}

class RandomHistory {
 public:
  explicit RandomHistory(uint64_t seed) : seed_(seed), random_(seed) {
    using Op = Operation;
    together_ = Mix({{Op::kWrite, 16}, {Op::kRead, 10}, {Op::kFsync, 2}, {Op::kCheckpoint, 1}},
                    {{Op::kForeignWrite, 3},
                     {Op::kForeignFsync, 1},
                     {Op::kDirectoryFsync, 1},
                     {Op::kStandbyUpdate, 2},
                     {Op::kUnlink, 2},
                     {Op::kRename, 1},
                     {Op::kTruncate, 1},
                     {Op::kMaintain, 1},
                     {Op::kScrub, 2},
                     {Op::kGarble, 4},
                     {Op::kLoseFile, 1},
                     {Op::kLoseTail, 1},
                     {Op::kEvictCache, 3},
                     {Op::kArmFault, 2},
                     {Op::kKillWorker, 2},
                     {Op::kAbandonedFsync, 1}},
                    random_);
    alone_ = Mix({{Op::kCheckpoint, 4}, {Op::kRestartServer, 2}},
                 {{Op::kStopServer, 1},
                  {Op::kRemount, 1},
                  {Op::kRunWithoutClogfs, 1},
                  {Op::kDeleteState, 1}},
                 random_);
  }

  // Returns the crash state that the next run starts from.
  Snapshot RunFrom(Snapshot start, const CallTracer& tracer, Tally& tally) {
    const uint64_t seed = random_.Next();
    Run run(std::move(start), seed, RandomSettings(random_));
    Workload workload(run);
    run.Trace(tracer);
    run.KeepCrashPoints(kOddsOfACrashPoint);
    run.Recover();
    if (!random_.OneIn(8)) workload.StartServer();
    try {
      Rounds(run, workload);
    } catch (const ServerMustStop&) {
      ++tally.stops;
    }
    CheckCrashPoints(run, 2, tally);
    const Snapshot point =
        run.crash_points().empty() ? run.Now() : random_.Among(run.crash_points());
    return random_.OneIn(3) ? point : point.AfterPowerCut(random_);
  }

 private:
  Step Pick(const std::vector<Operation>& mix) {
    return {random_.Among(mix), random_.Below(kFiles.size()),
            static_cast<PageNumber>(random_.Below(kPagesPerFile))};
  }

  void Rounds(Run& run, Workload& workload) {
    for (uint64_t rounds = 1 + random_.Below(kMostRoundsInARun); rounds > 0; --rounds) {
      Round(run, workload);
      const Step step = Pick(alone_);
      if (step.operation == Operation::kRestartServer) {
        BesideMaintenance(run, {[&] { workload.Do(step); }});
      } else {
        workload.Do(step);
      }
    }
  }

  void Round(Run& run, Workload& workload) {
    const std::function<void()> caller = [&] {
      for (int step = 0; step < kStepsInARound; ++step) workload.Do(Pick(together_));
    };
    BesideMaintenance(run, std::vector(kCallers, caller));
    run.keeper().KillAfter(std::nullopt);
  }

  void BesideMaintenance(Run& run, const std::vector<std::function<void()>>& callers) {
    size_t at_work = callers.size();
    std::vector<std::function<void()>> tasks;
    using Chore = std::function<void(Engine&)>;
    for (const Chore& step : {Chore(&Engine::Maintain), Chore(&Engine::Pace)}) {
      tasks.emplace_back([&, step] {
        while (at_work > 0) {
          run.keeper().Serve([&] { std::invoke(step, run.cluster().engine()); });
          for (uint64_t turns = 1 + random_.Below(8); turns > 0; --turns) Yield();
        }
      });
    }
    for (const std::function<void()>& caller : callers) {
      tasks.emplace_back([&] {
        const std::shared_ptr<void> leave(nullptr, [&](void* /*unused*/) { --at_work; });
        caller();
      });
    }
    RunTogether(random_.Next(), fmt::format("the history with seed {}", seed_), tasks);
  }

  const uint64_t seed_;
  Random random_;
  std::vector<Operation> together_;
  std::vector<Operation> alone_;
};

}  // namespace

Tally RunRandomHistory(uint64_t seed, const CallTracer& tracer) {
  RandomHistory history(seed);
  Tally tally;
  Snapshot state;
  for (int run = 1; run <= kRunsInAHistory; ++run) {
    try {
      state = history.RunFrom(std::move(state), tracer, tally);
    } catch (const Violation& violation) {
      throw violation.With(fmt::format("in run {} of the history with seed {}", run, seed));
    }
  }
  return tally;
}

}  // namespace clogfs::sim
