// Deciding, for one SLRU, which absent or wrong pages are damage and which have an innocent cause.
// The first case that fits decides:
//
// - The copy has it recorded: damage, unless a power cut explains it.
// - Older than all that any database refers to: truncated.
// - The WAL logs its truncation since the checkpoint: truncated, or unconfirmed in a gap.
// - Before the first file, and the WAL cannot tell: unconfirmed.
// - In a backup older than its pg_control, and begun since or after the last file: unsettled.
// - Before the first file where the oldest XID is a guess, or after a page that the counter left
//   half used: skipped, unless the server needs it or a witness shows that it was in use.
// - Anything else that pg_control needs: damage.
//
// A page that is there and is needed is damaged if no server can have written it, or if it is blank
// and a witness shows that it was in use.

#pragma once

#include "clogengine/audit/evidence/evidence.h"
#include "clogengine/audit/judge/findings.h"

namespace clogfs {

using SegmentsFacts = std::map<SegmentNumber, SegmentFacts>;

// The evidence is asked only if a verdict hangs on it.
std::vector<Verdict> JudgeFiles(Slru slru, const SegmentsFacts& found, const Bounds& bounds,
                                Evidence& evidence);

}  // namespace clogfs
