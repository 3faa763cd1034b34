// The keeper: the daemon's first process. It mounts, runs the worker, and keeps root only to
// unmount.
//
// Invariants:
// - It never touches the mounts, which may have no worker.
// - It holds their /dev/fuse descriptors, so between two workers requests wait and do not fail.
// - A worker starts only once the last one has been reaped.
// - If it gives up, the mounts stay and return errors, so PostgreSQL stops safely.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fusefs/daemon/daemon_options.h"
#include "fusefs/daemon/launched_command.h"

namespace clogfs {

// Gets what recovery had to say.
using ReadyCallback = std::function<void(const std::vector<std::string>& messages)>;

// Makes this process the keeper: mounts, calls `ready` once requests are served, and returns after
// the unmount. If it cannot mount, it throws with nothing mounted. `launched` may be null. The
// caller must hold the daemon lock, and have only one thread.
void RunKeeper(const DaemonOptions& options, LaunchedCommand* launched, const ReadyCallback& ready);

}  // namespace clogfs
