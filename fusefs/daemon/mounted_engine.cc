#include "fusefs/daemon/mounted_engine.h"

#include <algorithm>
#include <thread>

#include "clogengine/audit/inspector.h"
#include "iosched/linux_disk.h"

namespace clogfs {

MountedEngine::MountedEngine(const DaemonOptions& options, const KeeperState& kept)
    : files_(kept.files),
      activity_(options.data.version),
      disk_(options.make_disk()),
      watch_(std::make_unique<LinuxNativeWatch>(files_)),
      // RocksDB goes by path, and the data directory's may come to name another cluster.
      engine_(
          {options.data.version, files_, *disk_, RocksDbOpener(ProcPathOf(*files_.data)), clock_,
           *kept.servers, kernel_cache_, *watch_, kept.shared->handover,
           std::bind_front(OutcomesSinceCheckpoint, std::ref(*files_.data), options.data.version),
           MakeInspector(options.data, RocksDbOpener(ProcPathOf(*files_.data)))},
          options.settings),
      warden_(engine_, *watch_, kernel_cache_, kept.shared->handover),
      fsyncs_(engine_, activity_),
      gate_(engine_.gate(), files_.global, activity_) {
  engine_.ObserveBarriers([this](auto start, uint64_t synced, std::error_code result) {
    activity_.End({.kind = Event::Kind::kBarrier, .size = synced, .start = start}, result.value());
  });
}

MountedEngine& MountedEngine::Start(const DaemonOptions& options, KeeperState& kept) {
  auto* mounted = new MountedEngine(options, kept);
  for (Connection& connection : kept.connections) mounted->Connect(connection);
  for (size_t i = 0; i < mounted->sessions_.size(); ++i) {
    mounted->sessions_[i]->Start(kept.connections[i].slru ? "directory" : "gate");
  }
  // The last worker may have died before it had done this.
  if (kept.worker_restarts > 0) mounted->kernel_cache_.StartDropping();
  std::thread([&engine = mounted->engine_] {
    while (true) engine.maintenance_doorbell().Wait(engine.Maintain());
  }).detach();
  std::thread(&CacheWarden::Run, &mounted->warden_).detach();
  return *mounted;
}

void MountedEngine::Connect(Connection& connection) {
  if (connection.slru) {
    const DirectoryFs::Caching caching{warden_, kernel_cache_, *watch_};
    DirectoryFs& directory = directories_.emplace_back(engine_.directory(*connection.slru), fsyncs_,
                                                       activity_, caching, connection.nodes);
    sessions_.push_back(
        new Session(std::move(connection.device), DirectoryFs::Operations(), &directory));
    kernel_cache_.Add(*connection.slru, sessions_.back()->get(), directory.nodes());
  } else {
    sessions_.push_back(new Session(std::move(connection.device), GateFs::Operations(), &gate_));
  }
  sessions_.back()->Greet(*connection.init_request);
}

size_t MountedEngine::EndedConnections() const {
  return std::count_if(sessions_.begin(), sessions_.end(), std::mem_fn(&Session::Ended));
}

bool MountedEngine::Busy() const {
  return fsyncs_.Busy() ||
         std::any_of(sessions_.begin(), sessions_.end(), std::mem_fn(&Session::Busy));
}

uint64_t MountedEngine::Requests() const {
  uint64_t requests = 0;
  for (const Session* session : sessions_) requests += session->requests();
  return requests;
}

}  // namespace clogfs
