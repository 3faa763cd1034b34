// What `clogfs status` reports. The keys are a promise to users: add, but never rename or remove.

#pragma once

#include "clogengine/data_directory.h"
#include "fusefs/channel.h"

namespace clogfs {

class MountedEngine;

struct DaemonFacts {
  pid_t keeper_pid = 0;  // 0 once it has died.
  pid_t worker_pid = 0;
  uint64_t fuse_requests = 0;
  uint64_t worker_restarts = 0;
};

Json MountedReport(const DataDirectory& data, const DaemonFacts& daemon, MountedEngine& mounted);

// Asks the daemon. If there is none, the report has the same keys, with null for all that only a
// daemon knows.
Json FetchStatus(const DataDirectory& data);

}  // namespace clogfs
