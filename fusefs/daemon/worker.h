// The worker: the process that runs the engine and serves the mounts, as the owner.

#pragma once

#include "fusefs/daemon/daemon_options.h"
#include "fusefs/daemon/keeper_state.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

// Sends the keeper {"messages": [...]} once requests are served, or a Problem. Later it sends
// {"command": "detach"} when the mounts may go, and expects a reply. Exits with 0 after an unmount.
[[noreturn]] void RunWorker(const DaemonOptions& options, KeeperState& kept, const Channel& keeper);

}  // namespace clogfs
