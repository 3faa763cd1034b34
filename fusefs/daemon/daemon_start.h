// The three ways to start the daemon. If one cannot mount, it throws with nothing mounted. The
// process must have only one thread.

#pragma once

#include "fusefs/daemon/keeper.h"

namespace clogfs {

// Calls `ready` once requests are served. With `options.foreground`, this process is the keeper and
// returns after the unmount. Otherwise it returns straight after `ready`.
void MountAndServe(const DaemonOptions& options, const ReadyCallback& ready);

// For a command that this process will turn into, and that must inherit the descriptor. Calls
// `ready` once requests are served. For root, the mounts are in a mount namespace that only the
// command shares.
[[nodiscard]] Descriptor MountForCommand(const DaemonOptions& options, const ReadyCallback& ready);
[[noreturn]] void ExecuteAsOwner(const DataDirectory& data,
                                 const std::vector<std::string>& command);

// Returns what recovery had to say, once the mounts are under the running server. With
// `outlasts_it`, the daemon then waits for later servers, as after MountAndServe.
std::vector<std::string> AttachToServer(const DaemonOptions& options, bool outlasts_it = false);

}  // namespace clogfs
