// A visitor is a process that works in the data directory, and is not the server's. If it shared
// the server's layer it would see the mounts, and a backup of "." that keeps to one filesystem
// would lack pg_xact. These are for root.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

// Those that share the running server's layer.
std::vector<pid_t> VisitorsOfServer(const DataDirectory& data);
// A sentence for the administrator.
std::string WaitingFor(const std::vector<pid_t>& visitors);

// For a postmaster that is yet to enter the data directory, where the gate is mounted. If there are
// visitors, it gets a cover to work in.
void KeepApartFromVisitors(const DataDirectory& data, pid_t server);

}  // namespace clogfs
