// Rescues one cluster after another by the printed hints alone.

#pragma once

#include <ostream>

#include "lab/rig.h"

namespace clogfs::lab::drills {

// Each has a seed of its own, from `seed` up. Throws a Problem for the first that goes wrong.
void RunDrills(const Installation& postgres, uint64_t seed, uint64_t count, const Path& scratch,
               std::ostream& out);

}  // namespace clogfs::lab::drills
