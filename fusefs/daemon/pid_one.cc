#include "fusefs/daemon/pid_one.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <initializer_list>
#include <tuple>

namespace clogfs {

pid_t ForkReaper() {
  // Unlike fork's, these flags name no signal for the child's end.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L));
  if (child != 0) return child;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  return 0;
}

void ReapOrphans() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  prctl(PR_SET_NAME, "orphan-reaper");  // So that "pkill clogfs" leaves it to reap the others.
  close_range(0, ~0U, 0);
  std::ignore = chdir("/");
  while (wait(nullptr) > 0 || errno == EINTR) continue;
  _exit(0);
}

void ObeyStopSignalsAsPidOne() {
  if (getpid() != 1) return;
  for (const int stop : {SIGINT, SIGTERM}) {
    std::signal(stop, [](int signal) { _exit(128 + signal); });
  }
}

}  // namespace clogfs
