// The keeper: the daemon's first process. It mounts, starts the worker, and keeps root only to
// unmount. If the worker dies, the mounts stay and return errors, so PostgreSQL stops safely.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fusefs/daemon_options.h"

namespace clogfs {

// Gets what recovery had to say.
using ReadyCallback = std::function<void(const std::vector<std::string>& messages)>;

// Mounts, and calls `ready` once requests are served. With `options.foreground`, this process is
// the keeper and returns after the unmount. Otherwise it returns straight after `ready`.
//
// If it cannot mount, it throws with nothing mounted. The process must have only one thread.
void MountAndServe(const DaemonOptions& options, const ReadyCallback& ready);

}  // namespace clogfs
