// The worker: the process that runs the engine and serves the mounts, as the owner.
#pragma once

#include <string>

#include "fusefs/daemon/keeper_state.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

struct WorkerStart {
  std::string reason;  // For the log. Empty for the first worker.
  bool is_an_upgrade = false;
  bool mounts_are_pending = false;
};

// Takes the place of any worker that still runs. Sends the keeper WorkerMessages, or a Problem.
[[noreturn]] void RunWorker(KeeperState& kept, const Channel& keeper, const WorkerStart& start);

}  // namespace clogfs
