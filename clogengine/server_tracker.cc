#include "clogengine/server_tracker.h"

namespace clogfs {

ServerTracker::Seen ServerTracker::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return seen_;
}

bool ServerTracker::NoteGateRead(pid_t reader) {
  const std::shared_ptr<Server> before = Snapshot().gated;
  // The last postmaster may still be exiting when the next one starts.
  if (before && before->Includes(reader)) return false;
  const std::shared_ptr<Server> found = servers_.Find();
  if (!found || !found->Includes(reader) || !found->UsesMounts()) return false;

  const std::lock_guard lock(mutex_);
  if (seen_.gated != before) return false;
  seen_.gated = found;
  seen_.wrote_control = false;
  return true;
}

void ServerTracker::NoteGateWrite(pid_t writer) {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  if (!gated || !gated->Includes(writer)) return;
  const std::lock_guard lock(mutex_);
  if (seen_.gated == gated) seen_.wrote_control = true;
}

bool ServerTracker::ConfirmUseOfMounts() {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  if (gated && gated->UsesMounts()) return true;
  const std::lock_guard lock(mutex_);
  if (seen_.gated == gated) seen_ = {.unmounting = seen_.unmounting};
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

std::shared_ptr<Server> ServerTracker::Running() const {
  const std::shared_ptr<Server> gated = Snapshot().gated;
  return gated && gated->Alive() ? gated : servers_.Find();
}

bool ServerTracker::UngatedServerRuns() const {
  const std::shared_ptr<Server> running = Running();
  if (!running) return false;
  const std::shared_ptr<Server> gated = Snapshot().gated;
  return !gated || gated->Pid() != running->Pid() || (gated != running && !gated->Alive());
}

}  // namespace clogfs
