// Whether a server that has lost its power still has all that its clients were told.

#pragma once

#include <map>

#include "lab/crash/ledger.h"

namespace clogfs::lab {

// Counts by label, in the words of the summary.
using Tally = std::map<std::string, uint64_t>;

// Starts the server, and compares it with the ledger. `primary` is null unless it is a standby.
// Throws a Problem that has `how` in it on any loss.
Observation CheckRecovery(Cluster& server, const Cluster* primary, const Ledger& ledger,
                          Tally& tally, const std::string& how);

}  // namespace clogfs::lab
