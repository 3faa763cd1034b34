// What the gate has seen of the server, and what follows from it.
//
// - A server is "gated" once it has read pg_control through the gate, while it uses the mounts.
// - Its fsyncs may be deferred once it has also written pg_control through the gate.
// - From a gated server's exit until the next one is gated, the daemon rests. It also does from
//   when pg_rewind reads the gate, because that fails if files appear in the state as it deletes
//   it.

#pragma once

#include <memory>
#include <mutex>

#include "clogengine/host/surroundings.h"
#include "clogengine/live/handover.h"

namespace clogfs {

class ServerTracker {
 public:
  // Goes on from what the last worker saw.
  ServerTracker(Servers& servers, Handover& handover);

  // A new server is either starting, or has been running and is only now seen to use the mounts.
  enum class Reader { kStartingServer, kRunningServer, kPgRewind, kOther };
  Reader NoteGateRead(pid_t reader);
  // One of these follows the read of a new server. Until then it does not count as running.
  void Admit();
  void TurnAway();
  void NoteGateWrite(pid_t writer);
  // Ends the gated server's standing, and returns false, if it no longer uses the mounts.
  bool ConfirmUseOfMounts();
  // Nothing is deferred while the mounts are about to go.
  void SetUnmounting(bool unmounting);

  // Whether the process is part of the gated server.
  bool IsServer(pid_t process) const;
  bool MayDeferFor(pid_t process) const;
  bool Deferring() const;
  bool Resting() const;
  bool GatedServerRuns() const;

  // Any live server, gated or not.
  std::shared_ptr<Server> Running() const;
  // A live server that is just starting, or that works on native files, even if it once was gated.
  bool UngatedServerRuns() const;

  bool MountsInPlace() const { return servers_.MountsInPlace(); }
  std::string Describe(pid_t process) const { return servers_.Describe(process); }

 private:
  struct Seen {
    std::shared_ptr<Server> gated;
    bool wrote_control = false;
    bool admitted = true;
    bool unmounting = false;
  };

  Seen Snapshot() const;
  // Hold the lock.
  void SetGated(std::shared_ptr<Server> gated);
  std::shared_ptr<Server> DeferredServer() const;

  Servers& servers_;
  Handover& handover_;
  mutable std::mutex mutex_;
  Seen seen_;
  std::shared_ptr<Server> last_admitted_;
};

}  // namespace clogfs
