// What else in the data directory names an XID or a multixact whose page VACUUM has removed, and
// the other causes of "could not access status of transaction" that are no damage to the SLRUs.

#pragma once

#include "clogengine/audit/evidence/evidence.h"
#include "clogengine/audit/judge/findings.h"

namespace clogfs {

std::vector<Finding> JudgeReferences(const ClusterView& view, const Bounds& bounds,
                                     Evidence& evidence);

// Sentences on what, other than a row, could make the server fail on this XID. `removed` says that
// VACUUM has removed its page.
std::vector<std::string> OtherCausesFor(const ClusterView& view, const Bounds& bounds, Xid xid,
                                        bool removed);

// For a file in a directory that the server empties when it starts: why it can be missing, and
// what to do. Empty for any other path.
std::string CauseOfTransientFile(const std::string& path);

}  // namespace clogfs
