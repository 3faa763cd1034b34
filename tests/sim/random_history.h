#pragma once

#include "tests/sim/crash_states.h"

namespace clogfs::sim {

// A long history that follows from its seed alone. In each of several runs, concurrent callers and
// the maintenance thread work until one of their crash points is picked, from which the next run
// recovers. `tracer` is told of their calls to the disk. Throws a Violation.
Tally RunRandomHistory(uint64_t seed, const CallTracer& tracer = {});

}  // namespace clogfs::sim
