#pragma once

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

// Asks the daemon. If there is none, the report has the same keys, with null for all that only a
// daemon knows.
Json FetchStatus(const DataDirectory& data);

// Throws a Problem of kind kNotMounted, with this hint, unless a daemon answers.
void RequireMounted(const DataDirectory& data, const std::string& hint);

}  // namespace clogfs
