// The one owner of the engine's state: whether there is a copy to rely on, and what the gate has
// seen of the server. Only it unlinks the state's marker, and writes what the next worker inherits.
//
// Invariants:
// - While there is a copy, every native change of a recorded segment is in its log first.
// - Before the first change that is not, the copy is dropped and the marker is unlinked.
// - No barrier succeeds until that unlink is durable. So a crash can bring back a state that missed
//   changes, but never one that missed a barrier.
// - A const call changes nothing and never waits. It asks afresh whether the server lives, since an
//   exit that was noticed late would have a tool's write logged as the server's.

#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "clogengine/base/doorbell.h"
#include "clogengine/live/world.h"
#include "clogengine/rules/transitions.h"
#include "clogengine/state/state_folder.h"

namespace clogfs {

class Lifecycle {
 public:
  // Goes on from what the last worker saw.
  Lifecycle(const EngineWorld& world, const EngineSettings& settings);
  // Whether it would begin at rest.
  static bool InheritsRest(const Handover& handover, Servers& servers);

  EngineState Now() const;
  bool Attaching() const { return Snapshot().state.Attaching(); }
  // For the events that need nothing more said. The others have a call of their own below.
  void On(EngineEvent event);

  const StateFolder& folder() const { return folder_; }
  // Rung when there is background work to do.
  Doorbell& doorbell() { return doorbell_; }
  // Rung when the state changes, or the log has more room.
  Doorbell& changes() { return changes_; }

  // Null while protection is off. Ask while holding the lock of the segment concerned.
  std::shared_ptr<SecondCopy> Copy() const;
  // Empty while protection is on.
  std::string WhyOff() const;
  bool VoidIsDurable() const { return !Snapshot().state.void_unsynced; }

  // `how` is a replay or an adoption.
  void Protect(std::shared_ptr<SecondCopy> copy, EngineEvent how);
  // These throw if the disk fails. The copy then stays, and so no unlogged change may be made.
  void Void(const std::string& reason) { Void(EngineEvent::kVoided, reason); }
  void VoidUntilServer(const std::string& reason) { Void(EngineEvent::kVoidedUntilServer, reason); }
  // A change at rest voids the state. Returns the copy, if there still is one.
  std::shared_ptr<SecondCopy> BeginChange();
  void MakeVoidDurable();
  // Closes the copy that was last voided. False while a request still uses it.
  bool CloseVoidedCopy();

  void NoteLogged(LogPosition end);
  // The native writes of the copy's records up to `settled` are durable.
  void NoteAllSynced(const SecondCopy& copy, LogPosition settled);
  void NoteServing() { handover_.mounted = true; }

  // A new server is either starting, or has been running and is only now seen to use the mounts.
  // It must then be admitted or refused.
  enum class Reader { kStartingServer, kRunningServer, kPgRewind, kOther };
  Reader NoteGateRead(pid_t reader);
  void NoteGateWrite(pid_t writer, bool names_new_checkpoint);
  // Ends the gated server's standing, and returns false, if it no longer uses the mounts.
  bool ConfirmUseOfMounts();

  // Whether the process is part of the gated server.
  bool IsServer(pid_t process) const;
  bool MayDeferFor(pid_t process) const;
  // Any live server, gated or not.
  std::shared_ptr<Server> RunningServer() const;
  // A live server that is just starting, or that works on native files, even if it once was gated.
  bool UngatedServerRuns() const;

 private:
  struct Seen {
    EngineState state;
    std::shared_ptr<Server> server;  // Null if there is none, or it is known to have gone.
  };

  Seen Snapshot() const;
  void Void(EngineEvent event, const std::string& reason);
  void UnlessShunned(const std::function<void()>& must_succeed) const;
  // Hold the lock.
  void Apply(EngineEvent event);
  void HandOver();

  Servers& servers_;
  Handover& handover_;
  const StateFolder folder_;
  Doorbell doorbell_;
  Doorbell changes_;

  mutable std::mutex mutex_;
  EngineState state_;
  std::shared_ptr<Server> server_;
  std::shared_ptr<Server> last_admitted_;
  std::shared_ptr<SecondCopy> copy_;
  std::shared_ptr<SecondCopy> voided_copy_;
  std::string why_off_ = "the state has not been read";
  uint64_t voids_ = 0;
};

}  // namespace clogfs
