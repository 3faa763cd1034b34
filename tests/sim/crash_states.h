// Turns a crash point into crash states, checks each against all six promises, and counts them.

#pragma once

#include "tests/sim/run.h"

namespace clogfs::sim {

struct Tally {
  uint64_t runs = 0;
  uint64_t faults = 0;    // Calls that were made to fail.
  uint64_t replayed = 0;  // Crash states that were recovered with certain lineage.
  uint64_t adopted = 0;
  uint64_t takeovers = 0;  // By a new worker, under a live server.
  uint64_t stops = 0;      // Runs that ended in a ServerMustStop.

  uint64_t States() const { return replayed + adopted; }
  Tally& operator+=(const Tally& other);
};

// The death of the daemon, a power cut that keeps nothing unsynced, and so many that keep some of
// it. Where nothing is unsynced, the power cuts are all one.
std::vector<Snapshot> CrashStatesAt(const Snapshot& point, int partial_cuts, Random& random);

// Recovers twice: from the native files alone, and through a new Engine. Throws a Violation.
void CheckCrashState(const Snapshot& state, Random& random, Tally& tally);

// Counts the run, and checks the crash states of each point that it has kept.
void CheckCrashPoints(Run& run, int partial_cuts, Tally& tally);

}  // namespace clogfs::sim
