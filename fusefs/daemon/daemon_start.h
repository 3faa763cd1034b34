// The two ways to start the daemon. If either cannot mount, it throws with nothing mounted. The
// process must have only one thread.

#pragma once

#include "fusefs/daemon/keeper.h"

namespace clogfs {

// Calls `ready` once requests are served. With `options.foreground`, this process is the keeper and
// returns after the unmount. Otherwise it returns straight after `ready`.
void MountAndServe(const DaemonOptions& options, const ReadyCallback& ready);

// Calls `ready` once requests are served, and then turns this process into the command, run as the
// owner. For root, the mounts are in a mount namespace that only the command shares.
[[noreturn]] void MountAndExecute(DaemonOptions options, const std::vector<std::string>& command,
                                  const ReadyCallback& ready);

}  // namespace clogfs
