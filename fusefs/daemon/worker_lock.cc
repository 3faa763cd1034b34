#include "fusefs/daemon/worker_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include "clogengine/host/process_watch.h"
#include "fusefs/daemon/signals.h"

namespace clogfs {
namespace {

// It serves on until it exits, so this is no pause unless it is frozen.
constexpr std::chrono::seconds kTimeToMakeWay(2);

// 0 if it is free.
pid_t HolderOf(const Descriptor& worker_lock) {
  struct flock lock = {.l_type = F_WRLCK};
  Checked(fcntl(worker_lock.get(), F_GETLK, &lock), "ask for the worker's lock");
  return lock.l_type == F_UNLCK ? 0 : lock.l_pid;
}

}  // namespace

void TakeWorkersPlace(const Descriptor& worker_lock, pid_t keeper) {
  const struct flock lock = {.l_type = F_WRLCK};
  while (fcntl(worker_lock.get(), F_SETLK, &lock) != 0) {
    const pid_t holder = HolderOf(worker_lock);
    if (holder == 0) continue;
    const ProcessWatch last(holder);
    if (getppid() != keeper) _exit(0);
    if (HolderOf(worker_lock) != holder) continue;
    last.Signal(kMakeWaySignal);
    if (last.WaitForExit(kTimeToMakeWay)) continue;
    last.Signal(SIGKILL);
    last.WaitForExit(kTimeToMakeWay);
  }
}

}  // namespace clogfs
