#include "fusefs/daemon/mounted_engine.h"

#include <spdlog/spdlog.h>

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
      doze_(engine_.maintenance_doorbell()),
      warden_(engine_, *watch_, kernel_cache_, doze_, kept.shared->handover),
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
    mounted->sessions_[i]->Start(kept.connections[i].slru ? "directory" : "gate", &mounted->doze_);
  }
  // The last worker may have died before it had done this.
  if (takes_over) mounted->kernel_cache_.StartDropping();
  for (const auto loop : {&MountedEngine::Maintain, &MountedEngine::Pace})
    std::thread(loop, mounted).detach();
  std::thread(&CacheWarden::Run, &mounted->warden_).detach();
  return *mounted;
}

void MountedEngine::Maintain() {
  for (Doorbell& doorbell = engine_.maintenance_doorbell();;) {
    const uint64_t rings = doorbell.Rings();
    const EngineState before = engine_.State();
    const Maintenance::Pause pause = engine_.Maintain();
    if (pause.longest == pause.usual || engine_.State() != before) doze_.Wake();
    doorbell.Wait(rings, doze_.IsOn() ? std::min(pause.longest, Doze::kTick) : pause.usual);
  }
}

// Each ring of the doorbell is for some work, and so counts as a request does.
void MountedEngine::Pace() {
  uint64_t last_seen = 0;
  Clock::Instant quiet_since = clock_.Now();
  for (Doorbell& doorbell = engine_.maintenance_doorbell();;) {
    const uint64_t rings = doorbell.Rings();
    const uint64_t seen = rings + Requests();
    if (std::exchange(last_seen, seen) != seen || Busy()) {
      quiet_since = clock_.Now();
      doze_.Wake();
    }
    const std::chrono::milliseconds pause = engine_.Pace();
    if (!doze_.IsOn() && clock_.Now() - quiet_since >= Doze::kAfter) {
      quiet_since = clock_.Now();
      TryToDoze(seen - rings);
    }
    doorbell.Wait(rings, doze_.IsOn() ? std::chrono::hours(1) : pause);
  }
}

void MountedEngine::TryToDoze(uint64_t requests) try {
  if (!engine_.IsDurable(SyncAction::kBarrier)) engine_.Barrier();
  doze_.Begin();
  if (Requests() != requests) return doze_.Wake();
  for (Session* session : sessions_) session->Thin();
} catch (const std::runtime_error& error) {
  spdlog::error("background work failed: {}", error.what());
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
