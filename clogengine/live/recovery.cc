#include "clogengine/live/recovery.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <utility>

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
  StateCondition condition = StateFolder::Inspect(*world_.files.global);
  try {
    SyncEverything(world_.files);
  } catch (const std::system_error& error) {
    // The keeper's descriptors report, once, any error that the filesystem has had since the mount.
    // If it hit one of our pages, the replay writes that again.
    if (world_.handover.gated_server == 0) throw;
    spdlog::warn("{}; the pages since the last barrier will be written again", error.what());
    SyncEverything(world_.files);
  }

  std::shared_ptr<SecondCopy> copy;
  try {
    if (condition == StateCondition::kValid)
      copy = lifecycle_.folder().Open(StoreAccess::kReadWrite);
  } catch (const std::runtime_error& error) {
    spdlog::warn("the state cannot be read: {}", error.what());
    condition = StateCondition::kUnreadable;
  }
  // A server that uses the mounts and is not gated is waiting for its first read of the gate.
  const std::shared_ptr<Server> server = lifecycle_.RunningServer();
  const bool bypassed = server && !server->UsesMounts();
  const RecoveryPlan plan = Plan(condition, copy.get(), bypassed);
  const bool replays = plan.action == RecoveryPlan::Action::kReplay;
  Suspicions suspicions;
  if (replays) {
    suspicions = Replay(copy);
    copy = lifecycle_.Copy();
  } else {
    const bool salvages =
        condition == StateCondition::kUnreadable && !server && !lifecycle_.Now().Resting();
    copy = salvages ? Salvage(suspicions) : nullptr;
  }

  // A refusal leaves a damaged state as it is, so that the next mount knows as much as this one.
  if (!world_.handover.mounted) {
    Judge(copy.get(), suspicions, Moment::kMount);
  } else if (!replays) {
    damaged_ = std::move(suspicions.wrong);
  }
  if (!replays) lifecycle_.Void(plan.reason);
  copy.reset();
  if (!lifecycle_.Copy() && !lifecycle_.Now().Resting()) Adopt(bypassed);
  journal_.SyncAll();
  lifecycle_.NoteServing();
}

RecoveryPlan Recovery::Plan(StateCondition condition, const SecondCopy* copy, bool bypassed) const {
  if (copy != nullptr && copy->replayed_end() < world_.handover.log_end) {
    condition = StateCondition::kUnreadable;
  }
  // Under a live server, a backup_label is that of a backup being taken.
  const bool live = lifecycle_.Now().GatedServerRuns();
  const RecoveryPlan plan = PlanRecovery(
      condition, {.control_is_recorded = copy != nullptr && lineage_.control().IsRecordedIn(*copy),
                  .ungated_server_runs = bypassed,
                  .has_backup_label = !live && world_.files.data->Stat("backup_label")});
  const bool adopts = plan.action == RecoveryPlan::Action::kAdopt;
  if (!live || !(adopts || world_.handover.unlogged_changes)) return plan;
  // An error in syncing may have died with the last worker, and only the log could make up for it.
  throw Problem("cannot take over under the running server",
                fmt::format("Its latest changes cannot be written again, because {}.",
                            adopts ? plan.reason : "protection was off"),
                "The server stops without loss. Mount again and start it.");
}

Occasion Recovery::OccasionOfRecovery() const {
  if (lifecycle_.Now().GatedServerRuns()) return Occasion::kServerRuns;
  return world_.handover.mounted ? Occasion::kIdle : Occasion::kMount;
}

Suspicions Recovery::Replay(const std::shared_ptr<SecondCopy>& copy) {
  const RoundResult result = segments_.MendAll(*copy, {.occasion = OccasionOfRecovery(),
                                                       .settled = world_.handover.log_settled,
                                                       .takes_over = world_.handover.mounted});
  // Until the native files have the replayed pages durably, the log must keep naming them.
  journal_.SyncAll();
  if (lifecycle_.Now().GatedServerRuns()) RewriteControl(*copy);
  try {
    copy->StartEpoch();
    Protect(copy, false);
  } catch (const std::runtime_error& error) {
    lifecycle_.Void(error.what());
    return {.wrong = Union(result.disputed, result.wrong)};
  }
  if (!result.testimony.confirms_copy) lineage_.Lose(*copy, result.testimony);
  return {.disputed = result.disputed};
}

// Heals from what is left of an unreadable state. Null if that is of no use.
std::shared_ptr<SecondCopy> Recovery::Salvage(Suspicions& suspicions) {
  std::shared_ptr<SecondCopy> copy;
  try {
    copy = lifecycle_.folder().Salvage(lineage_.control().Image(), world_.version);
  } catch (const std::runtime_error& error) {
    spdlog::warn("nothing of the state can be salvaged: {}", error.what());
  }
  if (!copy || world_.files.data->Stat("backup_label")) return nullptr;
  const RoundResult result =
      segments_.MendAll(*copy, {.occasion = OccasionOfRecovery(), .reads_everything = true});
  if (!result.testimony.confirms_copy) return nullptr;
  journal_.SyncAll();  // The healing must outlast the state that could repeat it.
  suspicions = {result.disputed, result.wrong};
  if (world_.handover.mounted) suspicions.wrong = Union(result.disputed, result.wrong);
  return copy;
}

// Throws the start gate's refusal. Otherwise the damage goes on record, now or at the adoption.
void Recovery::Judge(SecondCopy* copy, Suspicions suspicions, Moment moment) {
  const bool disputes = !suspicions.disputed.empty();
  damaged_ = start_gate_.Judge(copy, suspicions, moment);
  judged_ = true;
  if (!lifecycle_.Copy()) return;
  if (!disputes) return Condemn();
  // The server is to get the files as they are, and only the trash can keep the other version.
  lifecycle_.Void("the start was allowed on files that differ from the copy");
}

void Recovery::Condemn() {
  judged_ = false;
  const std::map<SegmentId, PageSet> damaged = std::exchange(damaged_, {});
  size_t count = 0;
  for (const auto& [segment, pages] : damaged) {
    if (++count > kMostCondemnedSegments) return;
    try {
      segments_.Condemn(segment, pages);
    } catch (const std::system_error& error) {
      return spdlog::warn("the damage is not on record: {}", error.what());
    }
  }
  segments_.history().NoteJudgement({});
}

void Recovery::AdmitServer(bool starting) {
  for (auto& [slru, native] : segments_.natives()) native.CloseReplacedFiles();
  segments_.history().EndRefusals();
  Suspicions suspicions;
  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) {
    const RoundResult result = segments_.MendAll(*copy, {Occasion::kServerStart});
    if (!result.testimony.confirms_copy) lineage_.Lose(*copy, result.testimony);
    if (starting) suspicions.disputed = result.disputed;
  }
  Judge(lifecycle_.Copy().get(), suspicions, starting ? Moment::kServerStart : Moment::kServerRuns);
  lifecycle_.On(EngineEvent::kServerAdmitted);
}

void Recovery::GiveUpState(const std::string& reason) {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  try {
    // With no server, whoever removed the marker means the files to stand.
    if (copy && (server_runs || lifecycle_.folder().HasMarker()) && lineage_.Confirm(*copy)) {
      const RoundResult result =
          segments_.MendAll(*copy, {server_runs ? Occasion::kServerRuns : Occasion::kIdle, true});
      damaged_ = Union(result.disputed, result.wrong);
      segments_.history().RefuseLostPages();
    }
  } catch (const std::runtime_error& error) {
    spdlog::warn("could not check the files against the damaged state: {}", error.what());
  }
  lifecycle_.Void(reason);
}

// Starts the copy's lineage from pg_control as it is now, and turns protection on.
void Recovery::Protect(std::shared_ptr<SecondCopy> copy, bool adopted) {
  NativeControl& control = lineage_.control();
  const std::unique_lock lock = control.LockWriters();
  const Bytes image = control.Image();
  const std::optional<ControlFile> parsed = ParseControlFile(image, world_.version);
  if (image.size() > kControlFileBytes || !parsed) throw Malformed("pg_control does not verify");
  control.NoteDurable(*parsed);
  const ControlRecord record{{image}};
  copy->Publish(record, copy->Append(record));
  journal_.group().MarkDirty(copy->log());
  const bool provisional =
      !lifecycle_.Now().GatedServerRuns() && (world_.handover.mounted || !parsed->IsShutDown());
  lifecycle_.Protect(std::move(copy), !adopted      ? EngineEvent::kReplayed
                                      : provisional ? EngineEvent::kAdoptedProvisionally
                                                    : EngineEvent::kAdopted);
}

// The server will repeat its fsync, or has yet to hear that its write was done. Either way it means
// pg_control to be the newer image, and the barrier that this needs has just been run.
void Recovery::RewriteControl(const SecondCopy& copy) {
  const std::vector<Bytes> images = copy.Control().images;
  if (images.size() < 2) return;
  lineage_.control().With([&](File& file) { file.Write(0, images.back()); });
  journal_.SyncWithLog(lineage_.control().sync_target());
}

Recovery::Adoption Recovery::Adopt(bool ungated_server_runs) {
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  const std::optional<std::string_view> obstacle = ObstacleToAdopting(
      {.mounts_in_place = world_.servers.MountsInPlace(),
       .ungated_server_runs = ungated_server_runs,
       .server_lost_writes = barriers_.HasLostWrites() && server_runs,
       .others_are_at_work = lifecycle_.Now().AwaitsServer() && world_.handover.mounted});
  if (std::exchange(last_obstacle_, obstacle) != obstacle && obstacle) {
    spdlog::warn("protection stays off while {}", *obstacle);
  }
  if (obstacle || !lifecycle_.CloseVoidedCopy()) return Adoption::kMustWait;

  const std::string reason = lifecycle_.WhyOff();
  try {
    lifecycle_.MakeVoidDurable();
    if (!lifecycle_.folder().HasRoom()) throw std::runtime_error(kNoRoom);
    if (!judged_) {
      damaged_ = start_gate_.Judge(nullptr, {.wrong = damaged_},
                                   server_runs ? Moment::kServerRuns : Moment::kIdle);
    }
    TrashOldCatalog();
    for (auto& [slru, native] : segments_.natives()) native.CloseReplacedFiles();
    segments_.history().ForgetDiagnoses();
    Protect(lifecycle_.folder().Create(), true);
  } catch (const std::runtime_error& error) {
    if (reason != error.what()) spdlog::warn("protection is off: {}", error.what());
    lifecycle_.Void(error.what());
    // The files may be mended by the time that it is tried again.
    damaged_.clear();
    judged_ = false;
    return Adoption::kFailed;
  }
  Condemn();
  ++counters_.adoptions;
  spdlog::info("adopted the native files as they are ({})", reason);
  return Adoption::kDone;
}

void Recovery::TrashOldCatalog() {
  if (!lifecycle_.folder().HasCatalog()) return;
  try {
    lifecycle_.folder().Open(StoreAccess::kReadWrite)->StartEpoch();
  } catch (const std::runtime_error& error) {
    spdlog::debug("the old catalog goes to the trash without its log: {}", error.what());
  }
  segments_.trash().KeepCatalog();
}

}  // namespace clogfs
