// Which rows depend on damaged pages, or on a given segment or XID. Nothing here changes a file.

#pragma once

#include "clogengine/audit/judge/row_rules.h"
#include "clogengine/audit/report/check.h"
#include "clogengine/audit/report/explain.h"

namespace clogfs {

// With neither, the question is about whatever is damaged.
struct ImpactQuestion {
  std::vector<SegmentId> segments;
  std::vector<GivenXid> xids;
};

struct Impact {
  std::vector<AffectedRelation> relations;
  std::set<SegmentId> damaged_segments;  // Those of the question, if it names any.
  bool meets_damage = false;             // One of the rows needs a damaged page, or is damaged.
  bool complete = true;
  PassedOverList passed_over;
};

Impact AssessImpact(const ClusterView& view, const CheckReport& report,
                    const ImpactQuestion& question, const Meter& meter);

}  // namespace clogfs
