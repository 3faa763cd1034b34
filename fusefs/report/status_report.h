// What `clogfs status` reports. The keys are a promise to users: add, but never rename or remove.

#pragma once

#include "clogengine/engine.h"
#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/report/activity.h"
#include "fusefs/report/daemon_history.h"

namespace clogfs {

struct DaemonFacts {
  pid_t keeper_pid = 0;  // 0 once it has died.
  pid_t worker_pid = 0;
  pid_t spare_pid = 0;
  uint64_t fuse_requests = 0;
  uint64_t worker_restarts = 0;
  uint64_t keeper_restarts = 0;
  uint64_t upgrades = 0;
  History history;
  bool hides = false;
};

Json MountedReport(const DataDirectory& data, const DaemonFacts& daemon, Engine& engine,
                   const NativeFiles& files, Activity& activity);
// The same keys, with null for all that only a daemon knows.
Json UnmountedReport(const DataDirectory& data, bool has_mounts);

// The keys that say which cluster it is, and every key, with null for all but those.
Json StatusIdentity(const DataDirectory& data, bool mounted, bool dead_mounts);
Json BlankReport(const DataDirectory& data, bool dead_mounts);

}  // namespace clogfs
