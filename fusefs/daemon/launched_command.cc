#include "fusefs/daemon/launched_command.h"

#include <poll.h>

namespace clogfs {
namespace {

constexpr std::chrono::seconds kLongestServerStart(30);
constexpr std::chrono::seconds kLongestServerExit(2);

}  // namespace

bool LaunchedCommand::HasLeft(Servers& servers, pid_t gated_server) {
  if (awaited.Alive()) return false;
  const std::shared_ptr<Server> server = servers.Find();
  if (server && server->UsesMounts()) {
    awaited = ProcessWatch(server->Pid());
    deadline.reset();
    return false;
  }
  // A postmaster removes its PID file and closes its descriptors a moment before it is gone.
  // Unmounting in that moment would void the state.
  if (gated_server > 0) ProcessWatch(gated_server).WaitForExit(kLongestServerExit);
  if (gated_server != 0 || !offspring) return true;
  // pg_ctl without -w exits before its server has written postmaster.pid.
  const auto now = std::chrono::steady_clock::now();
  if (!deadline) deadline = now + kLongestServerStart;
  pollfd closed{offspring.get(), POLLIN, 0};
  return poll(&closed, 1, 0) > 0 || now >= *deadline;
}

}  // namespace clogfs
