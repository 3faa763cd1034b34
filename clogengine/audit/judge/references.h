// What else in the data directory names an XID or a multixact whose page VACUUM has removed, and
// the other causes of "could not access status of transaction" that are no damage to the SLRUs.

#pragma once

#include "clogengine/audit/judge/findings.h"

namespace clogfs {

// Only a file in pg_twophase is sure to make the server fail, so the others are warnings.
std::vector<Finding> CheckReferences(const ClusterView& view);

// Sentences on what, other than a row, could make the server fail on this XID. `removed` says that
// VACUUM has removed its page.
std::vector<std::string> OtherCausesFor(const ClusterView& view, Xid xid, bool removed);

// For a file in a directory that the server empties when it starts: why it can be missing, and
// what to do. Empty for any other path.
std::string CauseOfTransientFile(const std::string& path);

inline constexpr const char* kListenCause =
    "If the error comes from LISTEN, no row is at fault: the queue of notifications (pg_notify) "
    "still has an entry of that transaction. Restart the server, which empties the queue.";

}  // namespace clogfs
