#pragma once

#include <memory>

#include "clogengine/data_directory.h"
#include "clogengine/surroundings.h"

namespace clogfs {

// Finds the server through postmaster.pid and /proc. The mounts are whatever the SLRU directories'
// paths lead to during this call.
std::unique_ptr<Servers> MakeLinuxServers(DataDirectory data);

// The PID on the first line of postmaster.pid, or 0 if there is none.
pid_t ParsePostmasterPid(std::string_view content);

}  // namespace clogfs
