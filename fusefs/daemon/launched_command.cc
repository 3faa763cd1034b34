#include "fusefs/daemon/launched_command.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kLongestServerStart(30);

}  // namespace

bool LaunchedCommand::HasLeft(Servers& servers, bool a_server_has_run) {
  if (awaited_.Alive()) return false;
  const std::shared_ptr<Server> server = servers.Find();
  if (server && server->UsesMounts()) {
    awaited_ = ProcessWatch(server->Pid());
    deadline_.reset();
    return false;
  }
  if (a_server_has_run) return true;

  // pg_ctl without -w exits before its server has written postmaster.pid.
  const auto now = std::chrono::steady_clock::now();
  if (!deadline_) deadline_ = now + kLongestServerStart;
  pollfd closed{offspring_.get(), POLLIN, 0};
  return poll(&closed, 1, 0) > 0 || now >= *deadline_;
}

}  // namespace clogfs
