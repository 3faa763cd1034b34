// The ways to start the daemon. If one cannot mount, it throws with nothing mounted. The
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

// These return what recovery had to say. The first is for a postmaster that is being held before it
// has touched the data directory, and does nothing if another daemon will serve that one.
std::vector<std::string> MountForStartingServer(const DaemonOptions& options, pid_t server);
std::vector<std::string> AttachToServer(const DaemonOptions& options);

// Empty if none answers, as a moment after its server.
std::optional<DaemonOptions> OptionsOfDaemon(const DataDirectory& data);

}  // namespace clogfs
