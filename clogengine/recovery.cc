#include "clogengine/recovery.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "clogengine/problem.h"

namespace clogfs {
namespace {

// As many as pg_xact can have. In a larger directory, reading every inode would hold up the mount,
// so a short segment there waits, as a wrong page does.
constexpr size_t kMostSegmentsMeasured = 4096;

constexpr const char* kNoRoom =
    "the disk has too little free space, and needs room for twice the intent log";

// An earlier daemon, or a server without one, may have left anything unsynced. From here on, a
// barrier with nothing to do can rightly return at once.
void SyncEverything(const NativeFiles& files) {
  std::set<dev_t> synced;
  const auto sync = [&](Directory& directory) {
    if (synced.insert(directory.Stat(".").value().st_dev).second) directory.SyncFilesystem();
  };
  sync(*files.global);
  for (const auto& [slru, directory] : files.slrus) sync(*directory);
}

}  // namespace

void Recovery::AtMount() {
  StateCondition condition = StateFolder::Inspect(*parts_.files.global);
  try {
    SyncEverything(parts_.files);
  } catch (const std::system_error& error) {
    // The keeper's descriptors report, once, any error that the filesystem has had since the mount.
    // If it hit one of our pages, the replay writes that again.
    if (parts_.handover.gated_server == 0) throw;
    spdlog::warn("{}; the pages since the last barrier will be written again", error.what());
    SyncEverything(parts_.files);
  }

  std::shared_ptr<SecondCopy> copy;
  try {
    if (condition == StateCondition::kValid) copy = parts_.state.Open(StoreAccess::kReadWrite);
  } catch (const std::runtime_error& error) {
    spdlog::warn("the state cannot be read: {}", error.what());
    condition = StateCondition::kUnreadable;
  }
  // A server that uses the mounts and is not gated is waiting for its first read of the gate.
  const std::shared_ptr<Server> server = parts_.servers.Running();
  const bool bypassed = server && !server->UsesMounts();
  const RecoveryPlan plan = Plan(condition, copy.get(), bypassed);
  if (plan.action == RecoveryPlan::Action::kReplay) {
    Replay(copy);
  } else {
    parts_.protection.Void(plan.reason);
  }
  copy.reset();
  if (!parts_.protection.Copy() && !parts_.servers.Resting()) Adopt(bypassed);
  parts_.protection.Barrier();
}

RecoveryPlan Recovery::Plan(StateCondition condition, const SecondCopy* copy, bool bypassed) const {
  if (copy != nullptr && copy->replayed_end() < parts_.handover.log_end) {
    condition = StateCondition::kUnreadable;
  }
  // Under a live server, a backup_label is that of a backup being taken.
  const bool live = parts_.servers.GatedServerRuns();
  const RecoveryPlan plan = PlanRecovery(
      condition, {.control_is_recorded = copy != nullptr && parts_.control.IsRecordedIn(*copy),
                  .ungated_server_runs = bypassed,
                  .has_backup_label = !live && parts_.files.data->Stat("backup_label")});
  const bool adopts = plan.action == RecoveryPlan::Action::kAdopt;
  if (!live || !(adopts || parts_.handover.unlogged_changes)) return plan;
  // An error in syncing may have died with the last worker, and only the log could make up for it.
  throw Problem("cannot take over under the running server",
                fmt::format("Its latest changes cannot be written again, because {}.",
                            adopts ? plan.reason : "protection was off"),
                "The server stops without loss. Mount again and start it.");
}

void Recovery::Replay(const std::shared_ptr<SecondCopy>& copy) {
  RestoreSegments(*copy);
  // Until the native files have the replayed pages durably, the log must keep naming them.
  parts_.protection.Barrier();
  if (parts_.servers.GatedServerRuns()) RewriteControl(*copy);
  try {
    copy->StartEpoch();
    parts_.gate.Protect(copy);
  } catch (const std::runtime_error& error) {
    parts_.protection.Void(error.what());
  }
}

// Pages that differ in a segment of the right size wait until they are read or scrubbed.
void Recovery::RestoreSegments(SecondCopy& copy) {
  std::map<SegmentId, PageSet> unsettled;
  for (const PageId& page : copy.unsettled_pages()) unsettled[page.segment].set(page.page);

  const std::vector<SegmentId> recorded = copy.Segments();
  const std::vector<SegmentId> listed = ListSegments(parts_.natives);
  std::map<Slru, size_t> count;
  for (const SegmentId segment : recorded) ++count[segment.slru];
  const auto looks_whole = [&](SegmentId segment) {
    if (!std::binary_search(listed.begin(), listed.end(), segment)) return false;
    if (count[segment.slru] > kMostSegmentsMeasured) return true;
    return parts_.natives.at(segment.slru).SizeOf(SegmentName(segment)).value_or(0) >=
           copy.Summary(segment).value().size;
  };

  for (const SegmentId segment : recorded) {
    if (!unsettled.contains(segment) && looks_whole(segment)) continue;
    parts_.healer.Restore(FindRecorded(&copy, segment).value(), unsettled[segment]);
    if (parts_.protection.BarrierDue()) parts_.protection.Barrier();
  }
}

// The server will repeat its fsync, or has yet to hear that its write was done. Either way it means
// pg_control to be the newer image, and the barrier that this needs has just been run.
void Recovery::RewriteControl(const SecondCopy& copy) {
  const std::vector<Bytes> images = copy.Control().images;
  if (images.size() < 2) return;
  parts_.control.With([&](File& file) { file.Write(0, images.back()); });
  parts_.protection.SyncWithLog(parts_.control.sync_target());
}

Recovery::Adoption Recovery::Adopt(bool ungated_server_runs) {
  const std::optional<std::string_view> obstacle = ObstacleToAdopting(
      {.mounts_in_place = parts_.servers.MountsInPlace(),
       .ungated_server_runs = ungated_server_runs,
       .server_lost_writes = parts_.sentry.HasLostWrites() && parts_.servers.GatedServerRuns()});
  if (std::exchange(last_obstacle_, obstacle) != obstacle && obstacle) {
    spdlog::warn("protection stays off while {}", *obstacle);
  }
  if (obstacle || !parts_.protection.CloseVoidedCopy()) return Adoption::kMustWait;

  const std::string reason = parts_.protection.WhyOff();
  try {
    parts_.protection.MakeVoidDurable();
    if (!parts_.state.HasRoom()) throw std::runtime_error(kNoRoom);
    TrashOldCatalog();
    for (auto& [slru, native] : parts_.natives) native.CloseReplacedFiles();
    parts_.history.ForgetAllLosses();
    parts_.gate.Protect(parts_.state.Create());
  } catch (const std::runtime_error& error) {
    if (reason != error.what()) spdlog::warn("protection is off: {}", error.what());
    parts_.protection.Void(error.what());
    return Adoption::kFailed;
  }
  ++parts_.counters.adoptions;
  spdlog::info("adopted the native files as they are ({})", reason);
  return Adoption::kDone;
}

void Recovery::TrashOldCatalog() {
  if (!parts_.state.HasCatalog()) return;
  try {
    parts_.state.Open(StoreAccess::kReadWrite)->StartEpoch();
  } catch (const std::runtime_error& error) {
    spdlog::debug("the old catalog goes to the trash without its log: {}", error.what());
  }
  parts_.trash.KeepCatalog();
}

}  // namespace clogfs
