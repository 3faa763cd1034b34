// Runs many sequences side by side, each in a sandbox of its own, and sums them up.

#pragma once

#include <ostream>

#include "lab/rig.h"

namespace clogfs::lab::mishaps {

struct CampaignOptions {
  Installation postgres;
  Path clogfs;
  uint64_t seed = 0;  // That of the first sequence. The others count up from it.
  uint64_t sequences = 0;
  uint64_t jobs = 0;
  bool verbose = false;  // Tells of the sequences that pass too.
};

// Throws a Problem, after the summary, if any sequence failed.
void RunCampaign(const CampaignOptions& options, const Path& scratch, std::ostream& out);

}  // namespace clogfs::lab::mishaps
