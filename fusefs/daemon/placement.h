// The keeper's part in keeping the directories under a server, for that server's life. Between two
// servers only the gate is mounted, and a server's first read of it waits for them.
//
// It holds nothing that a new keeper cannot find out again.
#pragma once

#include <chrono>
#include <optional>

#include "fusefs/daemon/keeper_state.h"
#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/mount_table.h"

namespace clogfs {

class Placement {
 public:
  explicit Placement(KeeperState& kept) : kept_(kept) {}

  // For a keeper that takes over.
  void Resume();
  // For a child of the keeper, whose descriptors would keep a cover in use.
  void Forget() {
    served_.reset();
    uncleared_.clear();
  }

  // Opens the SLRU directories anew, if a restore has put others in their place. False if nothing
  // has changed. Otherwise the worker has the old ones, and must be replaced.
  bool RenewFolders(bool for_a_start);
  // Puts the mounts under the server that runs, the gate last. If this throws, some may be there.
  void Place();
  // For a server that is owed no sync. Leaves only the gate, or nothing if no other is to come.
  void Withdraw();
  void WithdrawIfEnded();
  void DetachEverywhere();

  // The first has POLLIN and the second POLLPRI when Step has work to do. Either may be -1.
  std::array<int, 2> fds() const;
  void Step(bool mounts_have_changed);
  // How long the next Step may wait.
  std::chrono::milliseconds Patience() const;

 private:
  struct Served {
    ProcessWatch postmaster;
    MountTable table;
    Descriptor layer;  // Its working directory.
    CoverMirror mirror;
    // Makes a plain umount fail. On 12 nothing else holds a checkpoint until its pages are synced.
    Descriptor gate;
  };

  Served Open(pid_t server) const;
  MountTable OwnTable() const;
  void WithdrawFromEnded();
  void LeaveOnlyTheGate();
  // The depot keeps the connections, so the worker goes on.
  void DetachFromAllNamespaces();
  void Mirror();
  void LiftCovers();

  KeeperState& kept_;
  std::optional<Served> served_;
  pid_t failed_for_ = 0;

  // The namespaces in which a cover was still in use when its server had gone.
  std::vector<MountTable> uncleared_;
  std::chrono::milliseconds pause_{};
  std::chrono::steady_clock::time_point next_try_;
};

}  // namespace clogfs
