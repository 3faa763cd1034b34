#include "fusefs/daemon/spare.h"

#include <csignal>

#include "clogengine/host/linux_servers.h"
#include "fusefs/fs/heartbeat.h"

namespace clogfs {

void AwaitKeepersEnd(pid_t keeper, const ProcessWatch& watch) {
  constexpr std::chrono::milliseconds kLookInterval(750);
  for (int stopped_looks = 0; !watch.WaitForExit(kLookInterval);) {
    stopped_looks = IsStopped(keeper) ? stopped_looks + 1 : 0;
    if (stopped_looks >= kLooksInAHang) watch.Signal(SIGKILL);
  }
}

}  // namespace clogfs
