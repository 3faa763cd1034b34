#include "clogengine/live/lifecycle.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace clogfs {
namespace {

// Null if the last worker had none, or it has since exited or left the mounts.
std::shared_ptr<Server> InheritedServer(const Handover& handover, Servers& servers) {
  if (handover.gated_server == 0) return nullptr;
  const std::shared_ptr<Server> found = servers.Find();
  if (!found || found->Pid() != handover.gated_server) return nullptr;
  // The first worker of an attach starts before the mounts are in place.
  return handover.checkpoints_awaited > 0 || found->UsesMounts() ? found : nullptr;
}

}  // namespace

bool Lifecycle::InheritsRest(const Handover& handover, Servers& servers) {
  return handover.gated_server != 0 && !InheritedServer(handover, servers);
}

Lifecycle::Lifecycle(const EngineWorld& world, const EngineSettings& settings)
    : servers_(world.servers),
      handover_(world.handover),
      folder_(world.files.global, world.disk, world.open_store, settings),
      state_{.unlogged_changes = handover_.unlogged_changes, .provisional = handover_.provisional},
      server_(InheritedServer(handover_, servers_)) {
  using enum EngineState::Server;
  if (server_ && handover_.checkpoints_awaited > 0) {
    state_.server =
        handover_.checkpoints_awaited == 1 ? kAwaitingOneCheckpoint : kAwaitingTwoCheckpoints;
  } else if (server_) {
    state_.server = handover_.server_wrote_control ? kDeferring : kGated;
  } else if (handover_.gated_server != 0) {
    state_.server = kResting;
  }
  HandOver();
}

Lifecycle::Seen Lifecycle::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return {state_, server_};
}

EngineState Lifecycle::Now() const {
  const auto [state, server] = Snapshot();
  return server && !server->Alive() ? Next(state, EngineEvent::kServerExited).state : state;
}

void Lifecycle::On(EngineEvent event) {
  const std::lock_guard lock(mutex_);
  Apply(event);
}

void Lifecycle::Apply(EngineEvent event) {
  const Transition next = Next(state_, event);
  if (next.unlinks_marker) UnlessShunned([this] { folder_.Void(); });
  if (std::exchange(state_, next.state) != next.state) changes_.Ring();
  if (state_.server == EngineState::Server::kNone || state_.Resting()) server_ = nullptr;
  if (state_.GatedServerRuns()) last_admitted_ = server_;
  HandOver();
}

// A state that keeps workers from starting may be one that cannot even be voided.
void Lifecycle::UnlessShunned(const std::function<void()>& must_succeed) const try {
  must_succeed();
} catch (const std::system_error&) {
  if (!handover_.shuns_state) throw;
}

// The worker may die between any two of these stores.
void Lifecycle::HandOver() {
  using enum EngineState::Server;
  handover_.unlogged_changes = state_.unlogged_changes;
  handover_.provisional = state_.provisional;
  if (state_.copy != EngineState::Copy::kLoading) {
    handover_.is_protected = state_.copy == EngineState::Copy::kProtected;
  }
  if (state_.server == kAdmitting) return;  // A new worker must judge the files again.
  if (state_.server != kDeferring) handover_.server_wrote_control = false;
  handover_.gated_server = server_ ? server_->Pid() : state_.Resting() ? Handover::kAtRest : 0;
  if (state_.server == kDeferring) handover_.server_wrote_control = true;
  handover_.checkpoints_awaited = state_.CheckpointsAwaited();
}

std::shared_ptr<SecondCopy> Lifecycle::Copy() const {
  const std::lock_guard lock(mutex_);
  return copy_;
}

std::string Lifecycle::WhyOff() const {
  const std::lock_guard lock(mutex_);
  return copy_ ? "" : why_off_;
}

void Lifecycle::Protect(std::shared_ptr<SecondCopy> copy, EngineEvent how) {
  const std::lock_guard lock(mutex_);
  handover_.log_settled = how == EngineEvent::kReplayed && handover_.mounted
                              ? handover_.log_settled.load()
                              : copy->log()->synced();
  handover_.log_end = copy->log()->end();
  copy_ = std::move(copy);
  Apply(how);
}

void Lifecycle::Void(EngineEvent event, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  Apply(event);
  ++voids_;
  why_off_ = reason;
  if (!copy_) return;
  voided_copy_ = std::exchange(copy_, nullptr);
  spdlog::warn("protection is off: {}", reason);
  doorbell_.Ring();
}

std::shared_ptr<SecondCopy> Lifecycle::BeginChange() {
  std::shared_ptr<SecondCopy> copy = Copy();
  if (!copy || !Now().Resting()) return copy;
  Void("the files were changed after the server had stopped");
  return nullptr;
}

void Lifecycle::MakeVoidDurable() {
  std::unique_lock lock(mutex_);
  if (!state_.void_unsynced) return;
  const uint64_t voids = voids_;
  lock.unlock();
  UnlessShunned([this] { folder_.SyncVoid(); });
  lock.lock();
  if (voids_ == voids) Apply(EngineEvent::kVoidSynced);
}

bool Lifecycle::CloseVoidedCopy() {
  std::shared_ptr<SecondCopy> last_reference;  // Closing is slow, so it happens after unlocking.
  const std::lock_guard lock(mutex_);
  if (voided_copy_.use_count() > 1) return false;
  last_reference = std::exchange(voided_copy_, nullptr);
  return true;
}

void Lifecycle::NoteLogged(LogPosition end) {
  for (LogPosition known = handover_.log_end;
       known < end && !handover_.log_end.compare_exchange_weak(known, end);) {
  }
}

void Lifecycle::NoteAllSynced(const SecondCopy& copy, LogPosition settled) {
  const std::lock_guard lock(mutex_);
  if (copy_.get() != &copy) return;
  Apply(EngineEvent::kAllSynced);
  handover_.log_settled = std::max<LogPosition>(handover_.log_settled, settled);
}

Lifecycle::Reader Lifecycle::NoteGateRead(pid_t reader) {
  const std::shared_ptr<Server> before = Snapshot().server;
  // The last postmaster may still be exiting when the next one starts.
  if (before && before->Includes(reader)) return Reader::kOther;
  const std::shared_ptr<Server> found = servers_.Find();
  const bool from_server = found && found->Includes(reader) && found->UsesMounts();
  if (!from_server && (found || !servers_.IsPgRewind(reader))) return Reader::kOther;

  const std::lock_guard lock(mutex_);
  if (server_ && server_ != before) return Reader::kOther;
  if (!from_server) {
    Apply(EngineEvent::kRewindBegan);
    return Reader::kPgRewind;
  }
  server_ = found;
  Apply(EngineEvent::kServerRead);
  const bool known = last_admitted_ && last_admitted_->Pid() == reader && last_admitted_->Alive();
  return reader == found->Pid() && !known ? Reader::kStartingServer : Reader::kRunningServer;
}

void Lifecycle::NoteGateWrite(pid_t writer, bool names_new_checkpoint) {
  const std::shared_ptr<Server> gated = Snapshot().server;
  if (!gated || !gated->Includes(writer)) return;
  const std::lock_guard lock(mutex_);
  if (server_ != gated) return;
  const bool was_attaching = state_.Attaching();
  Apply(names_new_checkpoint ? EngineEvent::kServerCheckpointed : EngineEvent::kServerWroteControl);
  if (was_attaching) doorbell_.Ring();
}

bool Lifecycle::ConfirmUseOfMounts() {
  const std::shared_ptr<Server> gated = Snapshot().server;
  if (gated && gated->UsesMounts()) return true;
  const std::lock_guard lock(mutex_);
  if (gated && server_ == gated) Apply(EngineEvent::kServerLeftMounts);
  return false;
}

bool Lifecycle::IsServer(pid_t process) const {
  const std::shared_ptr<Server> gated = Snapshot().server;
  return gated && gated->Includes(process);
}

bool Lifecycle::MayDeferFor(pid_t process) const {
  const auto [state, server] = Snapshot();
  return state.MayDefer() && server->Includes(process);
}

std::shared_ptr<Server> Lifecycle::RunningServer() const {
  const std::shared_ptr<Server> gated = Snapshot().server;
  return gated && gated->Alive() ? gated : servers_.Find();
}

bool Lifecycle::UngatedServerRuns() const {
  const std::shared_ptr<Server> running = RunningServer();
  if (!running) return false;
  if (Snapshot().state.Attaching()) return true;
  const std::shared_ptr<Server> gated = Snapshot().server;
  if (!gated || gated->Pid() != running->Pid() || (gated != running && !gated->Alive())) {
    return true;
  }
  // In this order: a server that has just exited uses no mounts either.
  return !gated->UsesMounts() && gated->Alive();
}

}  // namespace clogfs
