// Which errors keep a server from starting. A refusal must prevent a loss, so these do not:
//
// - Lost commit times, on which no row depends.
// - The pages just before where pg_resetwal put a counter, which were never written.
// - Pages that no row needed at a clean stop. After a crash, replay may bring a row back without
//   its hints, so then only an earlier stop's verdict counts.

#pragma once

#include "clogengine/audit/cluster/notes.h"
#include "clogengine/audit/judge/verdicts.h"

namespace clogfs {

// The errors among `findings` that are none of the above.
std::vector<Finding> ErrorsThatStopAStart(const std::vector<Finding>& findings,
                                          const Bounds& bounds, const HarmlessPages& harmless);

// Of the last kind. There are none unless every row has been read.
HarmlessPages PagesThatNoRowNeeds(const Verdicts& verdicts, const Bounds& bounds);

}  // namespace clogfs
