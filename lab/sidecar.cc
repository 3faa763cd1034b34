#include "lab/sidecar.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "clogengine/base/problem.h"

namespace clogfs::lab {
namespace {

// Closes every descriptor once the namespaces are ready.
[[noreturn]] void BeSidecarInit() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Checked(unshare(CLONE_NEWNS), "make a mount namespace");
  Checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  Checked(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount /proc");
  signal(SIGCHLD, SIG_IGN);  // Reaps orphans.
  close_range(0, ~0U, 0);
  while (true) pause();
}

}  // namespace

Sidecar::Sidecar() {
  std::array<int, 2> ends{};
  Checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor ready(ends[0]);
  {
    const Descriptor held_until_ready(ends[1]);
    parent_ = std::make_unique<Process>([] {
      Checked(unshare(CLONE_NEWPID), "make a PID namespace");
      if (Checked(fork(), "start a sidecar") == 0) BeSidecarInit();
      close_range(0, ~0U, 0);
      wait(nullptr);
    });
  }
  char nothing = 0;
  Checked(read(ready.get(), &nothing, 1), "wait for a sidecar");
  const std::vector<pid_t> children = ChildrenOf(parent_->pid());
  if (children.empty()) throw Problem("could not make a sidecar's namespaces");
  init_ = children.front();
}

Sidecar::~Sidecar() {
  kill(init_, SIGKILL);
  parent_->Wait();
}

std::vector<std::string> Sidecar::Inside(std::vector<std::string> command) const {
  command.insert(command.begin(),
                 {"nsenter", "--target", std::to_string(init_), "--pid", "--mount", "--"});
  return command;
}

}  // namespace clogfs::lab
