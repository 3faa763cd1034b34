// Runs clogfs's commands on its twin, as an administrator who reads what they print.

#pragma once

#include <functional>
#include <optional>

#include "lab/live_daemon.h"
#include "lab/mishaps/plan.h"
#include "lab/rig.h"
#include "lab/sidecar.h"

namespace clogfs::lab::mishaps {

class ClogfsOperator {
 public:
  using Note = std::function<void(const std::string&)>;

  // `note` is told of each command and its answer. Nothing may be mounted yet.
  ClogfsOperator(Path program, Cluster& cluster, Note note)
      : program_(std::move(program)), cluster_(cluster), note_(std::move(note)) {}

  // If the server does not come up, returns all that clogfs and the server said.
  std::optional<std::string> Start(Verb how, bool allow_damage);

  // Does nothing where the mounts stand already.
  Outcome Mount(bool allow_damage = false);
  Outcome MountFromSidecar();
  // Leaves no daemon and no mount, here or in the sidecar.
  void Unmount();
  void KillDaemon();

  // These four return false if there is nothing to do it to, and throw a Problem if clogfs fails.
  bool KillAndAwaitReplacement(Victim victim);
  bool KillDaemonAndUnmount();
  bool Upgrade();
  // Calls `checkpoint` for as long as the command waits. It may report damage, if that is real.
  bool Attach(const std::function<void()>& checkpoint,
              const std::function<bool(const std::string&)>& names_real_damage);

  // Waits for a daemon whose end has come: that of `run` or `attach`, or one that has lost a mount.
  void AwaitDepartingDaemon();
  // Gives a daemon, if there is one, time to act on a change beneath its mounts. Nothing tells
  // that it has chosen not to, so this can only sleep.
  void Linger() const;
  // Whether the running server goes past the mounts, if there are any.
  bool Bypassed() const { return bypassed_ || daemon_ == Daemon::kInSidecar; }

  Outcome Check(bool from_sidecar) { return Clogfs({"check"}, from_sidecar); }
  Outcome Repair(bool accept, bool from_sidecar);

 private:
  enum class Daemon { kNone, kOfServer, kStanding, kInSidecar };

  Outcome Clogfs(std::vector<std::string> arguments, bool from_sidecar = false);
  std::vector<pid_t> DaemonProcesses() const;
  bool DaemonEnds() const;
  // A restore may have taken its socket.
  bool DaemonAnswers() const;
  // Dead ones included.
  std::vector<std::string> MountPoints(bool in_sidecar) const;
  std::string DaemonLog() const;

  const Path program_;
  Cluster& cluster_;
  const LiveDaemon live_{cluster_.data(), program_};
  const Note note_;
  const Sidecar sidecar_;
  bool bypassed_ = false;
  Daemon daemon_ = Daemon::kNone;  // The last one started, which may have died.
};

}  // namespace clogfs::lab::mishaps
