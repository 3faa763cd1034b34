// Makes a new daemon's mounts, and with them its state.
#pragma once

#include "fusefs/daemon/keeper_state.h"

namespace clogfs {

// Each fills in and opens `kept`, which must have its options and the daemon lock. If the first
// throws, it may leave mounts to be detached.
void MountWithNoServer(KeeperState& kept);
// The mounts are then in the depot.
void PrepareToAttach(KeeperState& kept, pid_t server);
// Before they go under a running server. A worker must be serving them.
void IntroduceRoots(const KeeperState& kept);

}  // namespace clogfs
