// Makes a new daemon's mounts, and with them its state.
#pragma once

#include <vector>

#include "fusefs/daemon/keeper_state.h"

namespace clogfs {

// A mount that is to go under a running server once a worker serves it.
struct PendingMount {
  Descriptor mount;
  Descriptor site;
};

// Each fills in and opens `kept`, which must have its options and the daemon lock. If the first
// throws, it may leave mounts to be detached.
void MountWithNoServer(KeeperState& kept);
std::vector<PendingMount> PrepareToAttach(KeeperState& kept, pid_t server);
// A worker must be serving them. If this throws, some may be in place.
void PlaceMounts(const KeeperState& kept, const std::vector<PendingMount>& pending);

}  // namespace clogfs
