// The worker's line to its keeper, which alone can mount. While the mounts are hidden, it has the
// directories put under each server as that starts, and taken away as it shuts down.
#pragma once

#include <mutex>

#include "fusefs/daemon/keeper_state.h"
#include "fusefs/fs/gate_fs.h"
#include "fusefs/ipc/messages.h"

namespace clogfs {

class KeeperLink final : public GateListener {
 public:
  // Every other call waits until Announce has returned.
  KeeperLink(const KeeperState& kept, const Channel& keeper)
      : kept_(kept), keeper_(keeper), until_announced_(mutex_) {}

  void Announce(const WorkerMessage& serving, bool awaits_answer);
  // False if there is no keeper to do it. Throws the keeper's Problem.
  bool Ask(WorkerMessage::Kind request);
  void PassOnUpgrade(const Channel& client);
  // If a restore has replaced an SLRU directory, the keeper replaces this worker.
  void FollowFolders();

  void BeforeRead(pid_t reader) override;
  void AfterWrite(Gate& gate, pid_t writer, ClusterState before, ClusterState after) override;

 private:
  const KeeperState& kept_;
  const Channel& keeper_;
  std::mutex mutex_;
  std::unique_lock<std::mutex> until_announced_;
  std::atomic<bool> is_shutting_down_ = false;
};

}  // namespace clogfs
