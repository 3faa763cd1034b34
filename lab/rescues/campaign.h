// Repairs one cluster after another many times over, and holds each result against the lost files.

#pragma once

#include <ostream>

#include "lab/rig.h"

namespace clogfs::lab::rescues {

struct RescueCampaign {
  Installation postgres;
  uint64_t seed = 0;  // That of the first cluster. The others count up from it.
  uint64_t clusters = 0;
  uint64_t rounds = 0;  // For each cluster.
};

// Throws a Problem for the first round that goes wrong.
void RunRescues(const RescueCampaign& campaign, const Path& scratch, std::ostream& out);

}  // namespace clogfs::lab::rescues
