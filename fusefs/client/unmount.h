// Ending a data directory's mounts, from outside the daemon.
#pragma once

#include "clogengine/pg/data_directory.h"

namespace clogfs {

enum class Unmounted { kByDaemon, kDeadMounts, kNothingMounted };

// Returns once the mounts and the daemon have gone. Throws a Problem if dead mounts stay anywhere.
Unmounted Unmount(const DataDirectory& data);

// Does for a daemon that died what it would have done to unmount, as root in every namespace. The
// caller must hold the daemon lock. Returns false if there were no mounts.
bool ClearDeadMounts(const DataDirectory& data);

}  // namespace clogfs
