#include "fusefs/daemon/keeper_link.h"

#include <spdlog/spdlog.h>

#include <thread>

namespace clogfs {
namespace {

// The spare replaces a stopped keeper sooner than this.
constexpr std::chrono::seconds kKeeperTimeout(10);

}  // namespace

void KeeperLink::Announce(const WorkerMessage& serving, bool awaits_answer) {
  const std::unique_lock lock = std::move(until_announced_);
  keeper_.Send(ToJson(serving));
  if (awaits_answer) keeper_.Receive(Channel::kForever);
}

bool KeeperLink::Ask(WorkerMessage::Kind request) {
  const std::lock_guard lock(mutex_);
  keeper_.Receive({});  // It may have answered the last time, too late.
  keeper_.Send(ToJson(WorkerMessage{request}));
  return keeper_.Receive(kKeeperTimeout).has_value();
}

void KeeperLink::PassOnUpgrade(const Channel& client) {
  const std::lock_guard lock(mutex_);
  keeper_.Send(ToJson(WorkerMessage{WorkerMessage::Kind::kUpgrade}), client.fd());
}

void KeeperLink::FollowFolders() {
  if (kept_.options.hides && !kept_.servers->MountsInPlace() && !kept_.servers->Find())
    Ask(WorkerMessage::Kind::kRenewFolders);
}

// A postmaster reads pg_control only while it has no children, so no native file is open.
void KeeperLink::BeforeRead(pid_t reader) try {
  const std::shared_ptr<Server> server = kept_.options.hides ? kept_.servers->Find() : nullptr;
  if (!server || server->Pid() != reader || server->UsesMounts()) return;
  is_shutting_down_ = false;
  // The next keeper's worker gets this request again, unless it has been answered.
  if (!Ask(WorkerMessage::Kind::kPlace)) std::this_thread::sleep_for(kKeeperTimeout);
} catch (const Problem& problem) {
  spdlog::error("the server starts without clogfs: {}. {} {}", problem.what(), problem.detail(),
                problem.hint());
}

// A tool may remove the directories the moment that the server has gone, so they go before it does.
// The end of a recovery also writes "shut down", but not after "in production". A standby keeps
// them until it has gone, since up to 13 it writes pages after its last write of the gate.
void KeeperLink::AfterWrite(Gate& gate, pid_t writer, ClusterState before, ClusterState after) try {
  using enum ClusterState;
  const bool was_shutting_down =
      is_shutting_down_.exchange(after == kShuttingDown && before == kInProduction);
  if (!kept_.options.hides || after != kShutDown || !was_shutting_down) return;
  const std::shared_ptr<Server> server = kept_.servers->Find();
  if (!server || !server->Includes(writer) || !server->UsesMounts()) return;
  gate.Fsync();
  kept_.servers->NoteFinished(server->Pid());
  Ask(WorkerMessage::Kind::kWithdraw);
} catch (const Problem& problem) {
  spdlog::warn("the mounts stay until the server has gone: {}", problem.what());
}

}  // namespace clogfs
