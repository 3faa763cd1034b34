// The verdicts by table: which rows depend on damage or on what was asked, and the SQL for them.

#pragma once

#include "clogengine/audit/judge/verdicts.h"

namespace clogfs {

struct Impact {
  std::vector<AffectedRelation> relations;
  std::set<SegmentId> damaged_segments;  // Those of the question, if it names any.
  bool fails = false;                    // Rows meet damage, or that cannot be ruled out.
};

Impact ImpactOf(const Verdicts& verdicts, const Question& asked);

// A statement for pg_surgery, whose `function` takes a table and its ctids. Empty without a name.
std::string SurgeryCall(std::string_view function, const AffectedRelation& relation);
// Statements that have VACUUM freeze the damaged rows. None if it cannot.
std::vector<std::string> VacuumCalls(const AffectedRelation& relation, PostgresVersion version);

}  // namespace clogfs
