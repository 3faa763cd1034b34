#include "fusefs/fs/cache_warden.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/host/process_watch.h"

namespace clogfs {
namespace {

// Protection goes on and off without a sign.
constexpr std::chrono::milliseconds kWardenTick(250);

}  // namespace

CacheWarden::CacheWarden(Engine& engine, LinuxNativeWatch& watch, CacheDropper& dropper, Doze& doze,
                         const Handover& handover)
    : engine_(engine), watch_(watch), dropper_(dropper), doze_(doze), handover_(handover) {
  for (auto& [slru, native] : engine_.natives()) {
    native.WrapCloses([&watch, slru = slru](const std::string& path, const auto& close) {
      watch.AsOwn(slru, {path}, LinuxNativeWatch::Act::kClose, close);
    });
  }
  watch_.HearWrites(true);
  watch_.TakeOutsideChanges();  // Those of the recovery.
}

CacheSituation CacheWarden::Situation() const {
  const EngineState state = engine_.State();
  return {.gated_server_runs = state.GatedServerRuns(),
          .resting = state.Resting(),
          .changed_from_outside = changed_from_outside_,
          .blind = state.Attaching() || !watch_.Works()};
}

CacheSubject CacheWarden::SubjectAt(Slru slru, const std::string& path) const {
  if (path == ".") return CacheSubject::kMountedDirectory;
  const std::optional<SegmentId> segment = ParseSegmentName(slru, path);
  if (!segment) return CacheSubject::kOtherFile;
  return engine_.IsKnownDamaged(*segment) ? CacheSubject::kDamagedSegment : CacheSubject::kSegment;
}

bool CacheWarden::MayCache(Slru slru, const std::string& path) {
  if (clogfs::MayCache(Situation(), SubjectAt(slru, path))) return true;
  engine_.natives().at(slru).CloseIfReplaced(path);
  return false;
}

void CacheWarden::Run() {
  for (std::string last_failure;;) {
    try {
      Step();
      Wait();
    } catch (const std::system_error& error) {
      if (std::exchange(last_failure, error.what()) != error.what()) {
        spdlog::error("cannot follow the changes beneath the mounts: {}", error.what());
      }
      dropper_.StartDropping();
      std::this_thread::sleep_for(kWardenTick);
    }
  }
}

void CacheWarden::Step() {
  const pid_t gated = handover_.gated_server;
  const bool gated_server_runs = engine_.State().GatedServerRuns();
  // The copy is then right whatever is written beneath, and so is what the kernel has of it.
  watch_.HearWrites(!gated_server_runs || !engine_.Protected());

  const OutsideChanges changes = watch_.TakeOutsideChanges();
  const bool any = changes.incomplete || !changes.names.empty();
  if (any)
    engine_.maintenance_doorbell().Ring();  // A running server is to get a better file at once.
  changed_from_outside_ = !gated_server_runs && (changed_from_outside_ || any);
  for (auto& [slru, native] : engine_.natives()) {
    if (changes.incomplete || changes.names.contains(slru)) native.CloseReplacedFiles();
  }

  const bool allows_caching = Situation().AllowsCaching();
  // A server may have come and gone since the last step.
  const bool another_server = std::exchange(gated_server_, gated) != gated;
  const bool was_allowed = std::exchange(allowed_caching_, allows_caching) || another_server;
  for (const auto& [slru, names] : changes.names) dropper_.StartDropping(slru, names);
  if ((was_allowed && !allows_caching) || changes.incomplete) dropper_.StartDropping();
}

void CacheWarden::Wait() const {
  std::optional<ProcessWatch> server;
  if (allowed_caching_ && gated_server_ > 0) server.emplace(gated_server_);
  if (allowed_caching_ != Situation().AllowsCaching()) return;
  const auto [inotify, news] = watch_.Descriptors();
  const auto [woken, timeout] = doze_.PollFor(kWardenTick);
  std::array<pollfd, 4> events = {{{inotify, POLLIN, 0},
                                   {news, POLLIN, 0},
                                   {woken, POLLIN, 0},
                                   {server ? server->descriptor().get() : -1, POLLIN, 0}}};
  if (poll(events.data(), events.size(), timeout) > 0) doze_.Wake();
}

}  // namespace clogfs
