// Where pg_resetwal last put the counters. That excuses the gap before them for as long as the gap
// lasts, which is far longer than the WAL tells of it. So the start gate keeps a note in the state.

#pragma once

#include <optional>

#include "clogengine/audit/cluster/survey.h"

namespace clogfs {

// Empty unless there is a note of this cluster's past.
std::optional<ControlFile> NotedReset(const ClusterView& view);
// Does nothing without a state folder. Throws on failure.
void NoteReset(const ClusterView& view, const ControlFile& reset);

}  // namespace clogfs
