// One server and one daemon, kept at work for a long time: checkpoints, truncation, wraparound.

#pragma once

#include <ostream>

#include "lab/rig.h"

namespace clogfs::lab {

struct SoakOptions {
  Installation postgres;
  uint64_t seconds = 3600;  // Of work. A machine that cannot keep up takes longer.
  uint64_t xids_per_second = 10'000;
};

// Throws a Problem if anything was damaged or grew, or if the run missed what it is meant to cover.
void RunSoak(const SoakOptions& options, const Path& scratch, std::ostream& out);

}  // namespace clogfs::lab
