#include "clogengine/live/recovery.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

// Each takes a record in the log, which must not fill up.
constexpr size_t kMostCondemnedSegments = 4096;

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

std::map<SegmentId, PageSet> Union(std::map<SegmentId, PageSet> all,
                                   const std::map<SegmentId, PageSet>& more) {
  for (const auto& [segment, pages] : more) all[segment] |= pages;
  return all;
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
  const bool replays = plan.action == RecoveryPlan::Action::kReplay;
  Suspicions suspicions;
  if (replays) {
    suspicions = Replay(copy);
    copy = parts_.protection.Copy();
  } else {
    const bool salvages =
        condition == StateCondition::kUnreadable && !server && !parts_.servers.Resting();
    copy = salvages ? Salvage(suspicions) : nullptr;
  }

  // A refusal leaves a damaged state as it is, so that the next mount knows as much as this one.
  if (!parts_.handover.mounted) {
    Judge(copy.get(), suspicions, Moment::kMount);
  } else if (!replays) {
    damaged_ = std::move(suspicions.wrong);
  }
  if (!replays) parts_.protection.Void(plan.reason);
  copy.reset();
  if (!parts_.protection.Copy() && !parts_.servers.Resting()) Adopt(bypassed);
  parts_.protection.Barrier();
  parts_.handover.mounted = true;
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

Occasion Recovery::OccasionOfRecovery() const {
  if (parts_.servers.GatedServerRuns()) return Occasion::kServerRuns;
  return parts_.handover.mounted ? Occasion::kIdle : Occasion::kMount;
}

Suspicions Recovery::Replay(const std::shared_ptr<SecondCopy>& copy) {
  const RoundResult result = parts_.mender.MendAll(*copy, {.occasion = OccasionOfRecovery(),
                                                           .settled = parts_.handover.log_settled,
                                                           .takes_over = parts_.handover.mounted});
  // Until the native files have the replayed pages durably, the log must keep naming them.
  parts_.protection.Barrier();
  if (parts_.servers.GatedServerRuns()) RewriteControl(*copy);
  try {
    copy->StartEpoch();
    parts_.gate.Protect(copy);
  } catch (const std::runtime_error& error) {
    parts_.protection.Void(error.what());
    return {.wrong = Union(result.disputed, result.wrong)};
  }
  if (!result.testimony.confirms_copy) parts_.lineage.Lose(*copy, result.testimony);
  return {.disputed = result.disputed};
}

// Heals from what is left of an unreadable state. Null if that is of no use.
std::shared_ptr<SecondCopy> Recovery::Salvage(Suspicions& suspicions) {
  std::shared_ptr<SecondCopy> copy;
  try {
    copy = parts_.state.Salvage(parts_.control.Image(), parts_.version);
  } catch (const std::runtime_error& error) {
    spdlog::warn("nothing of the state can be salvaged: {}", error.what());
  }
  if (!copy || parts_.files.data->Stat("backup_label")) return nullptr;
  const RoundResult result =
      parts_.mender.MendAll(*copy, {.occasion = OccasionOfRecovery(), .reads_everything = true});
  if (!result.testimony.confirms_copy) return nullptr;
  parts_.protection.Barrier();  // The healing must outlast the state that could repeat it.
  suspicions = {result.disputed, result.wrong};
  if (parts_.handover.mounted) suspicions.wrong = Union(result.disputed, result.wrong);
  return copy;
}

// Throws the start gate's refusal. Otherwise the damage goes on record, now or at the adoption.
void Recovery::Judge(SecondCopy* copy, Suspicions suspicions, Moment moment) {
  const bool disputes = !suspicions.disputed.empty();
  damaged_ = parts_.start_gate.Judge(copy, suspicions, moment);
  judged_ = true;
  if (!parts_.protection.Copy()) return;
  if (!disputes) return Condemn();
  // The server is to get the files as they are, and only the trash can keep the other version.
  parts_.protection.Void("the start was allowed on files that differ from the copy");
}

void Recovery::Condemn() {
  judged_ = false;
  const std::map<SegmentId, PageSet> damaged = std::exchange(damaged_, {});
  size_t count = 0;
  for (const auto& [segment, pages] : damaged) {
    if (++count > kMostCondemnedSegments) return;
    try {
      parts_.mender.Condemn(segment, pages);
    } catch (const std::system_error& error) {
      return spdlog::warn("the damage is not on record: {}", error.what());
    }
  }
  parts_.history.NoteJudgement({});
}

void Recovery::AdmitServer(bool starting) {
  for (auto& [slru, native] : parts_.natives) native.CloseReplacedFiles();
  parts_.history.EndRefusals();
  Suspicions suspicions;
  if (const std::shared_ptr<SecondCopy> copy = parts_.protection.Copy()) {
    const RoundResult result = parts_.mender.MendAll(*copy, {Occasion::kServerStart});
    if (!result.testimony.confirms_copy) parts_.lineage.Lose(*copy, result.testimony);
    if (starting) suspicions.disputed = result.disputed;
  }
  Judge(parts_.protection.Copy().get(), suspicions,
        starting ? Moment::kServerStart : Moment::kServerRuns);
  parts_.protection.SetProvisional(false);
  parts_.servers.Admit();
}

void Recovery::GiveUpState(const std::string& reason) {
  const std::shared_ptr<SecondCopy> copy = parts_.protection.Copy();
  const bool server_runs = parts_.servers.GatedServerRuns();
  try {
    // With no server, whoever removed the marker means the files to stand.
    if (copy && (server_runs || parts_.state.HasMarker()) && parts_.lineage.Confirm(*copy)) {
      const RoundResult result = parts_.mender.MendAll(
          *copy, {server_runs ? Occasion::kServerRuns : Occasion::kIdle, true});
      damaged_ = Union(result.disputed, result.wrong);
      parts_.history.RefuseLostPages();
    }
  } catch (const std::runtime_error& error) {
    spdlog::warn("could not check the files against the damaged state: {}", error.what());
  }
  parts_.protection.Void(reason);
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
  const bool server_runs = parts_.servers.GatedServerRuns();
  const std::optional<std::string_view> obstacle =
      ObstacleToAdopting({.mounts_in_place = parts_.servers.MountsInPlace(),
                          .ungated_server_runs = ungated_server_runs,
                          .server_lost_writes = parts_.sentry.HasLostWrites() && server_runs,
                          .others_are_at_work = parts_.protection.AwaitsServer() && !server_runs &&
                                                parts_.handover.mounted});
  if (std::exchange(last_obstacle_, obstacle) != obstacle && obstacle) {
    spdlog::warn("protection stays off while {}", *obstacle);
  }
  if (obstacle || !parts_.protection.CloseVoidedCopy()) return Adoption::kMustWait;

  const std::string reason = parts_.protection.WhyOff();
  try {
    parts_.protection.MakeVoidDurable();
    if (!parts_.state.HasRoom()) throw std::runtime_error(kNoRoom);
    if (!judged_) {
      damaged_ = parts_.start_gate.Judge(nullptr, {.wrong = damaged_},
                                         server_runs ? Moment::kServerRuns : Moment::kIdle);
    }
    TrashOldCatalog();
    for (auto& [slru, native] : parts_.natives) native.CloseReplacedFiles();
    parts_.history.ForgetDiagnoses();
    parts_.gate.Protect(parts_.state.Create());
    const bool shut_down = parts_.control.Durable().IsShutDown();
    parts_.protection.SetProvisional(!server_runs && (parts_.handover.mounted || !shut_down));
  } catch (const std::runtime_error& error) {
    if (reason != error.what()) spdlog::warn("protection is off: {}", error.what());
    parts_.protection.Void(error.what());
    // The files may be mended by the time that it is tried again.
    damaged_.clear();
    judged_ = false;
    return Adoption::kFailed;
  }
  Condemn();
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
