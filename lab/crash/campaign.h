// Runs scenarios until the cuts are used up or one of them loses something.

#pragma once

#include <ostream>

#include "lab/crash/scenario.h"

namespace clogfs::lab {

struct CampaignOptions {
  Installation postgres;
  Subject subject = Subject::kClogfs;
  uint64_t cuts = 0;
  uint64_t seed = 0;  // Of the first scenario. The next ones count up from it.
  Path evidence_parent;
};

// Prints progress and a summary. Throws a Problem that names the seed and the evidence on a loss.
void RunCampaign(const CampaignOptions& options, const Path& scratch, std::ostream& out);

}  // namespace clogfs::lab
