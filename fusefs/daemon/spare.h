// The spare: an idle copy of the keeper, with its rights, that takes its place if it dies.
#pragma once

#include "clogengine/host/process_watch.h"

namespace clogfs {

// Returns once the keeper has gone. One that stays stopped for a few seconds is killed.
void AwaitKeepersEnd(pid_t keeper, const ProcessWatch& watch);

}  // namespace clogfs
