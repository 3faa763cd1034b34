// Whether pg_resetwal has left counters that would destroy rows. Reading every page takes long, so
// without a sign it reads only the files that were written last.

#pragma once

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/evidence/census.h"
#include "clogengine/audit/judge/findings.h"

namespace clogfs {

// Whether the rows have been read, and then whether some name what is yet to be given out.
enum class RowsSay { kNothing, kWithin, kAhead };

std::optional<Finding> JudgeCounters(const ClusterView& view, const Bounds& bounds, RowsSay rows,
                                     const Budget& budget);

// Such as: the next XID is 3, and must be 736.
std::string CountersText(const NextEntries& found, const NextEntries& right);

}  // namespace clogfs
