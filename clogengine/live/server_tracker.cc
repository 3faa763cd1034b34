#include "clogengine/live/server_tracker.h"

namespace clogfs {
namespace {

class ExitedServer final : public Server {
 public:
  pid_t Pid() const override { return Handover::kAtRest; }
  bool Alive() override { return false; }
  bool Includes(pid_t /*process*/) override { return false; }
};

}  // namespace

ServerTracker::ServerTracker(Servers& servers, Handover& handover)
    : servers_(servers), handover_(handover) {
  if (handover_.gated_server == 0) return;
  const std::shared_ptr<Server> found = servers_.Find();
  if (found && found->Pid() == handover_.gated_server && found->UsesMounts()) {
    seen_ = {found, handover_.server_wrote_control};
  } else {
    SetGated(std::make_shared<ExitedServer>());
  }
}

void ServerTracker::SetGated(std::shared_ptr<Server> gated) {
  handover_.server_wrote_control = seen_.wrote_control = false;
  handover_.gated_server = gated ? gated->Pid() : 0;
  seen_.gated = std::move(gated);
  seen_.admitted = true;
}

ServerTracker::Seen ServerTracker::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return seen_;
}

ServerTracker::Reader ServerTracker::NoteGateRead(pid_t reader) {
  const std::shared_ptr<Server> before = Snapshot().gated;
  // The last postmaster may still be exiting when the next one starts.
  if (before && before->Includes(reader)) return Reader::kOther;
  const std::shared_ptr<Server> found = servers_.Find();
  const bool from_server = found && found->Includes(reader) && found->UsesMounts();
  if (!from_server && (found || !servers_.IsPgRewind(reader))) return Reader::kOther;

  const std::lock_guard lock(mutex_);
  if (seen_.gated != before) return Reader::kOther;
  if (!from_server) {
    SetGated(std::make_shared<ExitedServer>());
    return Reader::kPgRewind;
  }
  // The handover does not hear of it yet: a new worker must judge the files again.
  seen_ = {found, false, false, seen_.unmounting};
  const bool known = last_admitted_ && last_admitted_->Pid() == reader && last_admitted_->Alive();
  return reader == found->Pid() && !known ? Reader::kStartingServer : Reader::kRunningServer;
}

void ServerTracker::Admit() {
  const std::lock_guard lock(mutex_);
  last_admitted_ = seen_.gated;
  SetGated(last_admitted_);
}

void ServerTracker::TurnAway() {
  const std::lock_guard lock(mutex_);
  SetGated(std::make_shared<ExitedServer>());
}

void ServerTracker::NoteGateWrite(pid_t writer) {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  if (!gated || !gated->Includes(writer)) return;
  const std::lock_guard lock(mutex_);
  if (seen_.gated == gated) handover_.server_wrote_control = seen_.wrote_control = true;
}

bool ServerTracker::ConfirmUseOfMounts() {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  if (gated && gated->UsesMounts()) return true;
  const std::lock_guard lock(mutex_);
  if (seen_.gated == gated) SetGated(nullptr);
  return false;
}

void ServerTracker::SetUnmounting(bool unmounting) {
  const std::lock_guard lock(mutex_);
  seen_.unmounting = unmounting;
}

bool ServerTracker::IsServer(pid_t process) const {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  return gated && gated->Includes(process);
}

std::shared_ptr<Server> ServerTracker::DeferredServer() const {
  const Seen seen = Snapshot();
  return seen.wrote_control && !seen.unmounting ? seen.gated : nullptr;
}

bool ServerTracker::MayDeferFor(pid_t process) const {
  const std::shared_ptr<Server> server = DeferredServer();
  return server && server->Includes(process);
}

bool ServerTracker::Deferring() const {
  const std::shared_ptr<Server> server = DeferredServer();
  return server && server->Alive();
}

bool ServerTracker::Resting() const {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  return gated && !gated->Alive();
}

bool ServerTracker::GatedServerRuns() const {
  const Seen seen = Snapshot();
  return seen.gated && seen.admitted && seen.gated->Alive();
}

std::shared_ptr<Server> ServerTracker::Running() const {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  return gated && gated->Alive() ? gated : servers_.Find();
}

bool ServerTracker::UngatedServerRuns() const {
  const std::shared_ptr<Server> running = Running();
  if (!running) return false;
  const std::shared_ptr<Server> gated = Snapshot().gated;
  if (!gated || gated->Pid() != running->Pid() || (gated != running && !gated->Alive()))
    return true;
  // In this order: a server that has just exited uses no mounts either.
  return !gated->UsesMounts() && gated->Alive();
}

}  // namespace clogfs
