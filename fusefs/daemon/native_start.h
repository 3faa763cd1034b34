#pragma once

#include "fusefs/daemon/daemon_options.h"

namespace clogfs {

// For when clogfs cannot mount, and a server is to start without it. Heals what a mount would have,
// and throws a Problem if a server runs or damage is left. A failure to look counts for nothing.
void RequireSafeToStartNatively(const DaemonOptions& options);

}  // namespace clogfs
