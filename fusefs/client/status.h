#pragma once

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

// Asks the daemon. If there is none, the report has the same keys, with null for all that only a
// daemon knows.
Json FetchStatus(const DataDirectory& data);

// Throws a Problem of kind kNotMounted, with this hint, unless a daemon answers.
void RequireMounted(const DataDirectory& data, const std::string& hint);

// Those that were in the data directory before the cover was laid, and so lie beneath it with the
// server. Only root sees other users'.
std::vector<pid_t> ExposedProcesses(const DataDirectory& data);
// Puts them in a report, if its mounts are hidden.
void AddExposed(Json& report, const std::vector<pid_t>& exposed);

}  // namespace clogfs
