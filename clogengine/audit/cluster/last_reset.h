// Where pg_resetwal last put the counters. That excuses the gap before them for as long as the gap
// lasts, which is far longer than the WAL tells of it. So the start gate keeps a note in the state.

#pragma once

#include <optional>

#include "clogengine/audit/cluster/survey.h"

namespace clogfs {

// By the WAL, or else by the note. initdb counts too.
std::optional<ControlFile> LastReset(const ClusterView& view);

// Makes the note, if the WAL tells of a reset and there is a state folder. Throws on failure.
void NoteLastReset(const ClusterView& view);

}  // namespace clogfs
