// Deciding which rows depend on damage, and which are damaged in themselves: they name an XID or a
// multixact that is yet to come, that is gone, or that their table has been frozen past.
//
// A file that no catalog lists may be of any age, so its rows are never called damaged.

#pragma once

#include "clogengine/audit/evidence/cluster_evidence.h"
#include "clogengine/audit/judge/row_needs.h"

namespace clogfs {

// Reads again only those tables of which there may be something to say.
AffectedTables JudgeRows(const ClusterView& view, const Bounds& bounds, ClusterEvidence& evidence,
                         const RowNeeds& needs, const Verdicts& so_far, const Question& asked);

}  // namespace clogfs
