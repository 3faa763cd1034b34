// check --deep. Nothing here changes a file.

#pragma once

#include "clogengine/audit/evidence/claim.h"
#include "clogengine/audit/evidence/named_sources.h"
#include "clogengine/audit/report/check.h"

namespace clogfs {

// Holds all the SLRUs against the WAL, the rows and the outside sources, and adds what that finds
// to the report. Returns the sources.
std::vector<EvidenceSource> CheckDeeply(const ClusterView& view, const OutsideWishes& wishes,
                                        const Meter& meter, CheckReport& report);

}  // namespace clogfs
