#include "tests/sim/crash_states.h"

#include <fmt/core.h>

#include "tests/sim/native_check.h"
#include "tests/sim/recovery_check.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {

Tally& Tally::operator+=(const Tally& other) {
  runs += other.runs;
  faults += other.faults;
  replayed += other.replayed;
  adopted += other.adopted;
  takeovers += other.takeovers;
  stops += other.stops;
  return *this;
}

std::vector<Snapshot> CrashStatesAt(const Snapshot& point, int partial_cuts, Random& random) {
  std::vector<Snapshot> states = {point, point.OnlyDurable()};
  for (int cut = 0; cut < partial_cuts && point.image.HasUnsynced(); ++cut) {
    states.push_back(point.AfterPowerCut(random));
  }
  return states;
}

void CheckCrashState(const Snapshot& state, Random& random, Tally& tally) {
  try {
    CheckNativeFiles(state.image, state.model);
    const bool certain = CheckRecovery(state.image, state.model, random.Next()).certain;
    ++(certain ? tally.replayed : tally.adopted);
  } catch (const Violation& violation) {
    throw violation.With(fmt::format("after {} at tick {}",
                                     state.model.lost_power ? "a power cut" : "the daemon's death",
                                     state.model.now));
  }
}

void CheckCrashPoints(Run& run, int partial_cuts, Tally& tally) {
  ++tally.runs;
  tally.faults += run.faults_struck();
  tally.takeovers += run.takeovers();
  for (const Snapshot& point : run.crash_points()) {
    for (const Snapshot& state : CrashStatesAt(point, partial_cuts, run.random())) {
      CheckCrashState(state, run.random(), tally);
    }
  }
}

}  // namespace clogfs::sim
