// The keeper: the daemon's first process. It mounts, keeps a worker and a spare running, and keeps
// root only to unmount and to upgrade.
//
// Invariants:
// - It never touches the mounts, which may have no worker.
// - It and the spare hold their /dev/fuse descriptors, so between two workers requests only wait.
// - If it gives up, the mounts stay and return errors, so PostgreSQL stops safely.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fusefs/daemon/keeper_state.h"

namespace clogfs {

// Gets what recovery had to say.
using ReadyCallback = std::function<void(const std::vector<std::string>& messages)>;

// Makes this process the keeper: mounts, calls `ready` once requests are served, and returns after
// the unmount. If it cannot mount, it throws with nothing mounted. `kept` has the options, the
// daemon lock and what was launched. `running_server` is 0 unless it is to attach. The process must
// have only one thread.
void RunKeeper(KeeperState kept, pid_t running_server, const ReadyCallback& ready);

// Makes this process what the state in that file says, for an upgrade. Returns as RunKeeper does.
void TakeOver(Descriptor state);

}  // namespace clogfs
