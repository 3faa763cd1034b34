// Tries to make clogfs interrupt a busy server, by killing its processes and by attaching,
// upgrading and unmounting it.
//
// The work comes in spells of load. After each, no client may have met an error, the server's log
// must hold none, and every row must be right. Nothing reads a spell's rows before then, so their
// fate comes from the SLRUs.

#pragma once

#include <ostream>

#include "lab/rig.h"

namespace clogfs::lab {

struct OutageOptions {
  Installation postgres;
  uint64_t kills = 0;
  uint64_t rounds = 0;
  uint64_t dirty_mib = 0;
  uint64_t seed = 0;
};

// The lines of a server's log that tell of a failed call or a dead process.
std::vector<std::string> ComplaintsIn(const std::string& log);

// Needs a sandbox. Prints progress and figures. Throws a Problem that names the seed on an outage.
void RunOutages(const OutageOptions& options, const Path& scratch, std::ostream& out);

}  // namespace clogfs::lab
