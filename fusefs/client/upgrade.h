#pragma once

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/messages.h"

namespace clogfs {

// Has the daemon hand its mounts to this very program. Throws a Problem if the old one goes on.
Upgraded UpgradeDaemon(const DataDirectory& data);

}  // namespace clogfs
