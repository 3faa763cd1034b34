#include "tests/sim/sequences.h"

#include <fmt/core.h>

#include "tests/sim/violation.h"
#include "tests/sim/workload.h"

namespace clogfs::sim {
namespace {

constexpr std::array<Step, 19> kAlphabet = {{
    {Operation::kWrite, kXactFile, 0},
    {Operation::kWrite, kRenamedFile, 2},   // Extends, and leaves a hole.
    {Operation::kWrite, kCommitTsFile, 1},  // Touches a segment that is not yet recorded.
    {Operation::kWrite, kMembersFile, 0},   // Creates.
    {Operation::kForeignWrite, kXactFile, 1},
    {Operation::kFsync, kXactFile},
    {Operation::kForeignFsync, kXactFile},
    {Operation::kDirectoryFsync},
    {Operation::kCheckpoint},
    {Operation::kStandbyUpdate},
    {Operation::kUnlink, kRenamedFile},
    {Operation::kRename},
    {Operation::kTruncate, kXactFile, 0},
    {Operation::kMaintain},
    {Operation::kGarble, kXactFile, 0},
    {Operation::kStopServer},
    {Operation::kRestartServer},
    {Operation::kRemount, kXactFile, 0},
    {Operation::kRunWithoutClogfs, kXactFile, 0},
}};

// Shows what a fault has left behind: pages that a sync dropped, or a state that is out of date.
constexpr std::array<Step, 5> kAftermath = {{{Operation::kEvictCache},
                                             {Operation::kRead, kXactFile, 0},
                                             {Operation::kWrite, kXactFile, 1},
                                             {Operation::kMaintain},
                                             {Operation::kCheckpoint}}};

// Two segments are in the catalog, and a third is not recorded.
Snapshot PreparedCluster() {
  Run run({}, 0);
  Workload workload(run);
  run.Recover();
  workload.StartServer();
  workload.Do({Operation::kWrite, kCommitTsFile, 0});
  workload.Do({Operation::kWrite, kCommitTsFile, 1});
  workload.Do({Operation::kRemount, kXactFile, 0});
  workload.Do({Operation::kWrite, kXactFile, 1});
  workload.Do({Operation::kWrite, kRenamedFile, 0});
  workload.Do({Operation::kCheckpoint});
  run.cluster().StopServer();
  run.cluster().Unmount();
  return run.Now();
}

// A run that has done all but the last step of a sequence.
class Rehearsal {
 public:
  Rehearsal(const Sequence& sequence, Mode mode, uint64_t seed)
      : run_(Start(), seed, SettingsFor(mode)), workload_(run_) {
    run_.Mount();
    workload_.StartServer();
    // The log then has a synced page that the catalog lacks.
    workload_.Do({Operation::kWrite, kXactFile, 0});
    workload_.Do({Operation::kCheckpoint});
    for (size_t i = 0; i + 1 < sequence.size(); ++i) workload_.Do(sequence[i]);
  }

  Run& run() { return run_; }
  void Do(const Step& step) { workload_.Do(step); }

 private:
  static const Snapshot& Start() {
    static const Snapshot start = PreparedCluster();
    return start;
  }

  static EngineSettings SettingsFor(Mode mode) {
    EngineSettings settings = SmallSettings();
    settings.mode = mode;
    return settings;
  }

  Run run_;
  Workload workload_;
};

Tally Explore(const Sequence& sequence, const std::function<void(Tally&)>& explore) {
  Tally tally;
  try {
    explore(tally);
  } catch (const Violation& violation) {
    std::string steps;
    for (const Step& step : sequence) steps += (steps.empty() ? "" : "; ") + Describe(step);
    throw violation.With("in the sequence: " + steps);
  }
  return tally;
}

// `attempt` arms the fault, and returns whether it struck.
void ForEachFault(int error, const std::function<bool(const Fault&)>& attempt) {
  for (const bool lasting : {false, true}) {
    Fault fault{error, 0, lasting};
    try {
      while (attempt(fault)) ++fault.spared_calls;
    } catch (const Violation& violation) {
      throw violation.With(fmt::format("with errno {} {} call {}", error, lasting ? "from" : "at",
                                       fault.spared_calls));
    }
  }
}

// A fault multiplies the runs, so each gets only a few crash points. The end is always one of them.
constexpr uint64_t kOddsOfAPointAfterAFault = 16;

void CheckAfterFault(Run& run, Tally& tally) {
  CheckCrashPoints(run, 1, tally);
  CheckCrashState(run.Now().OnlyDurable(), run.random(), tally);
}

}  // namespace

std::vector<Sequence> AllSequences(size_t most_steps) {
  std::vector<Sequence> sequences = {{}};
  for (size_t i = 0; sequences[i].size() < most_steps; ++i) {
    for (const Step& step : kAlphabet) {
      Sequence longer = sequences[i];
      longer.push_back(step);
      sequences.push_back(std::move(longer));
    }
  }
  sequences.erase(sequences.begin());
  return sequences;
}

Tally CrashEverywhere(const Sequence& sequence, Mode mode, uint64_t seed) {
  return Explore(sequence, [&](Tally& tally) {
    Rehearsal rehearsal(sequence, mode, seed);
    rehearsal.run().KeepCrashPoints(1);
    rehearsal.Do(sequence.back());
    CheckCrashPoints(rehearsal.run(), 1, tally);
  });
}

Tally FailEverywhere(const Sequence& sequence, int error, uint64_t seed) {
  return Explore(sequence, [&](Tally& tally) {
    ForEachFault(error, [&](const Fault& fault) {
      Rehearsal rehearsal(sequence, Mode::kCheckpoint, seed + fault.spared_calls);
      Run& run = rehearsal.run();
      run.Arm(fault);
      run.KeepCrashPoints(kOddsOfAPointAfterAFault);
      rehearsal.Do(sequence.back());
      if (run.faults_struck() == 0) return false;
      CheckCrashState(run.Now().OnlyDurable(), run.random(), tally);
      for (const Step& step : kAftermath) rehearsal.Do(step);
      CheckAfterFault(run, tally);
      return true;
    });
  });
}

Tally CrashEverywhereInRecovery(const Sequence& sequence, uint64_t seed) {
  return Explore(sequence, [&](Tally& tally) {
    Rehearsal rehearsal(sequence, Mode::kCheckpoint, seed);
    Random& random = rehearsal.run().random();
    rehearsal.run().KeepCrashPoints(1);
    rehearsal.Do(sequence.back());
    for (const Snapshot& point : rehearsal.run().crash_points()) {
      Run recovery(random.OneIn(4) ? point : point.AfterPowerCut(random), random.Next());
      recovery.KeepCrashPoints(1);
      recovery.Recover();
      Workload(recovery).Do({Operation::kScrub});
      CheckCrashPoints(recovery, 1, tally);
    }
  });
}

Tally FailEverywhereInRecovery(const Sequence& sequence, int error, uint64_t seed) {
  return Explore(sequence, [&](Tally& tally) {
    Rehearsal rehearsal(sequence, Mode::kCheckpoint, seed);
    Random& random = rehearsal.run().random();
    rehearsal.Do(sequence.back());
    const Snapshot crashed = rehearsal.run().Now().AfterPowerCut(random);
    ForEachFault(error, [&](const Fault& fault) {
      Run run(crashed, random.Next());
      run.Arm(fault);
      run.KeepCrashPoints(kOddsOfAPointAfterAFault);
      run.Recover();
      if (run.faults_struck() == 0) return false;
      Workload workload(run);
      workload.StartServer();
      for (const Step& step : kAftermath) workload.Do(step);
      CheckAfterFault(run, tally);
      return true;
    });
  });
}

}  // namespace clogfs::sim
