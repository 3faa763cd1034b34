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

struct Host {
  Disk& disk;
  Clock& clock;
  Servers& servers;
  KernelCache& kernel_cache;
  NativeWatch& watch;
  Handover& handover;
};
EngineWorld LinuxWorld(const DataDirectory& data, const NativeFiles& files, const Host& host);

// Like its sessions, this lasts until the process exits.
class MountedEngine {
 public:
  // Recovers, and then starts serving.
  static MountedEngine& Start(const KeeperState& kept, GateListener& listener);
  // Takes no more requests, and gives those in hand a moment.
  void StopServing();
  // After detaching: serves the files that are still open, until they have been quiet so long.
  void Drain(std::chrono::seconds quiet_time, std::chrono::seconds longest);

  Doze& doze() { return doze_; }
  Engine& engine() { return engine_; }
  Activity& activity() { return activity_; }
  const NativeFiles& files() const { return files_; }
  size_t Connections() const { return sessions_.size(); }
  size_t EndedConnections() const;
  uint64_t Requests() const;

 private:
  MountedEngine(const DaemonOptions& options, const KeeperState& kept, GateListener& listener);

  [[noreturn]] void Maintain();
  [[noreturn]] void Pace();
  void TryToDoze(uint64_t requests);
  void Connect(const Connection& connection);
  // Whether a request waits for its answer.
  bool Busy() const;

  const NativeFiles files_;
  Activity activity_;
  const std::unique_ptr<Disk> disk_;
  const std::unique_ptr<LinuxNativeWatch> watch_;
  SystemClock clock_;
  Doorbell thread_ended_;
  std::list<DirectoryFs> directories_;
  std::vector<Session*> sessions_;
  CacheDropper kernel_cache_;
  Engine engine_;
  Doze doze_;
  CacheWarden warden_;
  FsyncQueue fsyncs_;
  GateFs gate_;
};

}  // namespace clogfs
