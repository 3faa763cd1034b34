#include "fusefs/daemon/mounted_engine.h"

#include <algorithm>
#include <thread>

#include "clogengine/audit/report/gate.h"
#include "fusefs/fs/heartbeat.h"
#include "iosched/linux_disk.h"

namespace clogfs {

EngineWorld LinuxWorld(const DataDirectory& data, const NativeFiles& files, const Host& host) {
  // RocksDB goes by path, and the data directory's may come to name another cluster.
  const StoreOpener open_store = RocksDbOpener(ProcPathOf(*files.data));
  return {data.version,
          files,
          host.disk,
          open_store,
          host.clock,
          host.servers,
          host.kernel_cache,
          host.watch,
          host.handover,
          std::bind_front(OutcomesSinceCheckpoint, std::ref(*files.data), data.version),
          MakeInspector(data, open_store)};
}

MountedEngine::MountedEngine(const DaemonOptions& options, const KeeperState& kept,
                             GateListener& listener)
    : files_(kept.Files()),
      activity_(options.data.version),
      disk_(options.make_disk()),
      watch_(std::make_unique<LinuxNativeWatch>(files_)),
      engine_(LinuxWorld(
                  options.data, files_,
                  {*disk_, clock_, *kept.servers, kernel_cache_, *watch_, kept.shared->handover}),
              options.settings),
      warden_(engine_, *watch_, kernel_cache_, kept.shared->handover),
      fsyncs_(engine_),
      gate_(engine_.gate(), listener, files_.global, activity_) {
  engine_.ObserveBarriers([this](auto start, uint64_t synced, std::error_code result) {
    activity_.End({.kind = Event::Kind::kBarrier, .size = synced, .start = start}, result.value());
  });
}

MountedEngine& MountedEngine::Start(const KeeperState& kept, GateListener& listener) {
  const bool takes_over = kept.shared->handover.mounted;
  // Requests wait meanwhile, so a takeover that is stuck counts as one of them would.
  std::optional<Answering> watched;
  if (takes_over) watched.emplace();
  auto* mounted = new MountedEngine(kept.options, kept, listener);
  for (const Connection& connection : kept.connections) mounted->Connect(connection);
  for (size_t i = 0; i < mounted->sessions_.size(); ++i) {
    mounted->sessions_[i]->Start(kept.connections[i].slru ? "directory" : "gate");
  }
  // The last worker may have died before it had done this.
  if (takes_over) mounted->kernel_cache_.StartDropping();
  for (const auto step : {&Engine::Maintain, &Engine::Pace}) {
    std::thread([&engine = mounted->engine_, step] {
      while (true) {
        const uint64_t rings = engine.maintenance_doorbell().Rings();
        engine.maintenance_doorbell().Wait(rings, std::invoke(step, engine));
      }
    }).detach();
  }
  std::thread(&CacheWarden::Run, &mounted->warden_).detach();
  return *mounted;
}

void MountedEngine::Connect(const Connection& connection) {
  const auto add_session = [&](const fuse_lowlevel_ops& operations, void* filesystem) {
    sessions_.push_back(new Session(connection.device.Duplicate(), connection.requests.Duplicate(),
                                    operations, filesystem, thread_ended_));
  };
  if (connection.slru) {
    const DirectoryFs::Caching caching{warden_, kernel_cache_, *watch_};
    DirectoryFs& directory =
        directories_.emplace_back(engine_.directory(*connection.slru), fsyncs_, activity_, caching,
                                  LinuxFileFrom(connection.nodes.Duplicate(), "the nodes"));
    add_session(DirectoryFs::Operations(), &directory);
    kernel_cache_.Add(*connection.slru, sessions_.back()->get(), directory.nodes());
  } else {
    add_session(GateFs::Operations(), &gate_);
  }
  sessions_.back()->Greet(*LinuxFileFrom(connection.init_request.Duplicate(), "the greeting"));
}

void MountedEngine::StopServing() {
  // The next worker repeats a request that takes longer.
  constexpr int kMostTries = 50;
  const auto have_stopped = [this] {
    return std::ranges::count_if(sessions_, std::mem_fn(&Session::Stop)) == std::ssize(sessions_);
  };
  for (int i = 0; i < kMostTries; ++i) {
    if (clock_.WaitUntil(thread_ended_, std::chrono::milliseconds(2), have_stopped)) return;
  }
}

void MountedEngine::Drain(std::chrono::seconds quiet_time, std::chrono::seconds longest) {
  const Clock::Instant deadline = clock_.Now() + longest;
  const auto all_ended = [this] { return EndedConnections() == Connections(); };
  for (uint64_t before = Requests(); !clock_.WaitUntil(thread_ended_, quiet_time, all_ended);) {
    const uint64_t now = Requests();
    if ((std::exchange(before, now) == now && !Busy()) || clock_.Now() >= deadline) return;
  }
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
