// The watcher gives each server of a data directory a daemon of its own, however it is started.
// Between two servers nothing is mounted, so every tool finds ordinary files.
//
// Invariants:
// - It decides only when. Each step is a new run of the installed program, which may hang or crash,
//   and which is the new one after a package upgrade.
// - Only a step that exits with kRefusesTheStart keeps a server from starting.
// - Nothing depends on it once a server has started.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace clogfs {

// An older watcher runs a newer program, so these keep their numbers.
enum class WatchStep {
  kMountForStart = 1,
  kAttach = 2,  // To a server that may have started unseen.
  kClearDeadMounts = 3,
};
inline constexpr int kRefusesTheStart = 1;
inline constexpr int kAttachesLater = 3;  // So that step is taken again.

// The server's PID is 0 but for kMountForStart.
using StepCommand = std::function<std::vector<std::string>(WatchStep, pid_t server)>;

// Calls `ready` once no start can pass unseen, and a running server has been attached to. Returns
// after SIGTERM, SIGINT or SIGHUP. The path is absolute, and need not exist.
void Watch(const std::string& data_path, const StepCommand& command,
           const std::function<void()>& ready);
// Returns when that would call `ready`. The process must have only one thread.
void WatchInBackground(const std::string& data_path, const StepCommand& command);

}  // namespace clogfs
