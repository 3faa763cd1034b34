// What the start gate has found out, and keeps in the state for later starts. A note counts only
// for the cluster that it was made in, and not after a restore to an earlier time. Writing one does
// nothing without a state folder, and throws on failure.

#pragma once

#include <optional>

#include "clogengine/audit/cluster/survey.h"

namespace clogfs {

// Where pg_resetwal last put the counters. That excuses the gap before them for as long as the gap
// lasts, which is far longer than the WAL tells of it.
std::optional<ControlFile> NotedReset(const ClusterView& view);
void NoteReset(const ClusterView& view, const ControlFile& reset);

// Damaged pages that no row needed at a clean stop. No later row can come to need them, so a large
// cluster is searched only once.
struct HarmlessPages {
  // None if these are of another cluster, of its future, or of an earlier turn of the counters. A
  // page that has had entries since counts only if its damage `is_the_same`.
  PageSet Of(SegmentId segment, const ControlFile& now, bool is_the_same) const;

  ControlFile as_of;
  PagesBySegment pages;
};

HarmlessPages NotedHarmless(const ClusterView& view);
void NoteHarmless(const ClusterView& view, const HarmlessPages& harmless);

}  // namespace clogfs
