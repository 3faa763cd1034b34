// The engine, with the threads that feed it requests and run its background work.

#pragma once

#include <list>
#include <vector>

#include "clogengine/engine.h"
#include "fusefs/daemon/daemon_options.h"
#include "fusefs/daemon/keeper_state.h"
#include "fusefs/fs/cache_dropper.h"
#include "fusefs/fs/directory_fs.h"
#include "fusefs/fs/gate_fs.h"
#include "fusefs/fs/session.h"

namespace clogfs {

// Like its sessions, this lasts until the process exits.
class MountedEngine {
 public:
  // Recovers, and then starts serving.
  static MountedEngine& Start(const DaemonOptions& options, KeeperState& kept);

  Engine& engine() { return engine_; }
  Activity& activity() { return activity_; }
  const NativeFiles& files() const { return files_; }
  size_t Connections() const { return sessions_.size(); }
  size_t EndedConnections() const;
  uint64_t Requests() const;
  // Whether a request waits for its answer.
  bool Busy() const;

 private:
  MountedEngine(const DaemonOptions& options, const KeeperState& kept);

  void Connect(Connection& connection);

  const NativeFiles files_;
  Activity activity_;
  const std::unique_ptr<Disk> disk_;
  const std::unique_ptr<LinuxNativeWatch> watch_;
  SystemClock clock_;
  std::list<DirectoryFs> directories_;
  std::vector<Session*> sessions_;
  CacheDropper kernel_cache_;
  Engine engine_;
  CacheWarden warden_;
  FsyncQueue fsyncs_;
  GateFs gate_;
};

}  // namespace clogfs
