// Short sequences of steps, explored exhaustively. The seed picks only what survives each power cut
// and how a failed call ends. Every function throws a Violation that names the sequence.

#pragma once

#include "tests/sim/crash_states.h"
#include "tests/sim/step.h"

namespace clogfs::sim {

using Sequence = std::vector<Step>;

// Every sequence of one step up to `most_steps`, shortest first. A shorter sequence covers the
// start of a longer one, so the functions below look only at the last step.
std::vector<Sequence> AllSequences(size_t most_steps);

// Crashes at every call.
Tally CrashEverywhere(const Sequence& sequence, Mode mode, uint64_t seed);

// Makes each call fail in turn, once and then lastingly. The server then goes on to a checkpoint.
Tally FailEverywhere(const Sequence& sequence, int error, uint64_t seed);

// Crashes at every call, and then again at every call of the recovery.
Tally CrashEverywhereInRecovery(const Sequence& sequence, uint64_t seed);

// Crashes after the sequence, and makes each call of the recovery fail in turn.
Tally FailEverywhereInRecovery(const Sequence& sequence, int error, uint64_t seed);

}  // namespace clogfs::sim
