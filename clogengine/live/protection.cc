#include "clogengine/live/protection.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/base/problem.h"

namespace clogfs {

FoundState Protection::FindState() {
  FoundState found;
  if (WhyStateIsUnusable().empty()) {
    if (!world_.handover.mounted || lifecycle_.Now().MayCreateFiles())
      lifecycle_.folder().Migrate();
    if (!lifecycle_.Attaching()) found = OpenState();
  }
  found.lineage = lineage_.FactsAtRecovery(found.copy.get());
  return found;
}

FoundState Protection::OpenState() const try {
  const StateCondition condition = StateFolder::Inspect(*world_.files.global);
  if (condition != StateCondition::kValid) return {condition};
  if (world_.handover.mounted &&
      (!world_.handover.is_protected || world_.handover.damage_unrecorded))
    return {StateCondition::kVoid};
  std::shared_ptr<SecondCopy> copy = lifecycle_.folder().Open(StoreAccess::kReadWrite);
  if (copy->replayed_end() < world_.handover.log_end) throw Malformed("its log has lost its end");
  return {condition, std::move(copy)};
} catch (const std::runtime_error& error) {
  spdlog::warn("the state cannot be read: {}", error.what());
  return {StateCondition::kUnreadable};
}

void Protection::Watch() {
  if (const std::string unwatched = world_.watch.Mend(); !unwatched.empty())
    lifecycle_.Void(unwatched);
}

std::string Protection::WhyStateIsUnusable() const {
  if (!world_.handover.shuns_state) return StateFolder::WhyUnusable(*world_.files.global);
  return "several workers in a row have failed, so this one leaves the state alone. See the log. "
         "\"clogfs upgrade\" or a new mount tries again";
}

std::shared_ptr<SecondCopy> Protection::Salvage(Suspicions& suspicions, Occasion occasion) {
  std::shared_ptr<SecondCopy> copy;
  try {
    copy = lifecycle_.folder().Salvage(lineage_.control().Image(), world_.version);
  } catch (const std::runtime_error& error) {
    spdlog::warn("nothing of the state can be salvaged: {}", error.what());
  }
  if (!copy || world_.files.data->Stat("backup_label")) return nullptr;
  const RoundResult result =
      healer_.MendAll(*copy, {.occasion = occasion, .reads_everything = true});
  if (!result.check.AllowsHealing()) return nullptr;
  journal_.SyncAll();  // The healing must outlast the state that could repeat it.
  suspicions = {result.disputed, result.wrong};
  if (occasion == Occasion::kIdle) suspicions.wrong = Union(result.disputed, result.wrong);
  return copy;
}

void Protection::GiveUpState(const std::string& reason) {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  try {
    // With no server, whoever removed the marker means the files to stand.
    if (copy && (server_runs || lifecycle_.folder().HasMarker()) && lineage_.KeepOrVoid(*copy)) {
      const RoundResult result =
          healer_.MendAll(*copy, {server_runs ? Occasion::kServerRuns : Occasion::kIdle, true});
      damage_.Suspect(Union(result.disputed, result.wrong));
      damage_.RefuseLostPages();
    }
  } catch (const std::runtime_error& error) {
    spdlog::warn("could not check the files against the damaged state: {}", error.what());
  }
  lifecycle_.Void(reason);
}

void Protection::Protect(std::shared_ptr<SecondCopy> copy, bool adopted) {
  NativeControl& control = lineage_.control();
  const std::unique_lock lock = control.LockWriters();
  const Bytes image = control.Image();
  const std::optional<ControlFile> parsed = ParseControlFile(image, world_.version);
  if (image.size() > kControlFileBytes || !parsed) throw Malformed("pg_control does not verify");
  control.NoteDurable(*parsed);
  lifecycle_.folder().Hold();
  const ControlRecord record{{image}};
  copy->Publish(record, copy->Append(record));
  journal_.group().MarkDirty(copy->log());
  const bool provisional =
      !lifecycle_.Now().GatedServerRuns() && (world_.handover.mounted || !parsed->IsShutDown());
  lifecycle_.Protect(std::move(copy), !adopted      ? EngineEvent::kReplayed
                                      : provisional ? EngineEvent::kAdoptedProvisionally
                                                    : EngineEvent::kAdopted);
}

Protection::Adoption Protection::Adopt(bool ungated_server_runs) {
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  const bool mounts_in_place = world_.servers.MountsInPlace();
  if (!mounts_in_place && !world_.handover.mounted) return Adoption::kMustWait;  // There are none.
  const std::optional<std::string_view> obstacle = ObstacleToAdopting(
      {.mounts_in_place = mounts_in_place,
       .ungated_server_runs = ungated_server_runs,
       .server_lost_writes = barriers_.HasLostWrites() && server_runs,
       .others_are_at_work = lifecycle_.Now().AwaitsServer() && world_.handover.mounted});
  if (std::exchange(last_obstacle_, obstacle) != obstacle && obstacle && !lifecycle_.Attaching()) {
    spdlog::warn("protection stays off while {}", *obstacle);
  }
  if (obstacle || !lifecycle_.CloseVoidedCopy()) return Adoption::kMustWait;

  const std::string reason = lifecycle_.WhyOff();
  try {
    const uint64_t log_bytes = room_.ForNewLog();
    std::string hindrance = WhyStateIsUnusable();
    if (hindrance.empty()) hindrance = world_.watch.Mend();
    if (hindrance.empty() && log_bytes == 0) hindrance = Room::kTooLittle;
    if (!hindrance.empty()) {
      StayOff(hindrance);
      return Adoption::kMustWait;
    }
    lifecycle_.Void(reason);  // The last try may have been refused.
    lifecycle_.MakeVoidDurable();
    if (!damage_.IsJudged()) {
      start_gate_.Judge(nullptr, {.wrong = damage_.Suspected()},
                        server_runs ? Moment::kServerRuns : Moment::kIdle, true);
    }
    TrashOldCatalog();
    for (auto& [slru, native] : natives_) native.CloseReplacedFiles();
    damage_.ForgetDiagnoses();
    room_.Keep(log_bytes, true);
    world_.handover.damage_unrecorded = damage_.HasUnrecordedDamage();
    Protect(lifecycle_.folder().Create(log_bytes), true);
  } catch (const std::runtime_error& error) {
    StayOff(error.what());
    lifecycle_.Void(error.what());  // It may have got as far as the marker.
    return Adoption::kFailed;
  }
  healer_.RecordDamage();
  world_.handover.damage_unrecorded = false;
  ++counters_.adoptions;
  spdlog::info("started a new copy of the files as they are ({})", reason);
  return Adoption::kDone;
}

void Protection::StayOff(const std::string& reason) {
  damage_.TakeUnrecorded();  // The files may be mended by the time that it is tried again.
  if (reason == lifecycle_.WhyOff()) return;
  spdlog::warn("protection is off: {}", reason);
  lifecycle_.Void(reason);
}

void Protection::TrashOldCatalog() {
  if (!lifecycle_.folder().HasCatalog()) return;
  try {
    lifecycle_.folder().Open(StoreAccess::kReadWrite)->StartEpoch();
  } catch (const std::runtime_error& error) {
    spdlog::debug("the old copy goes to the trash without its log: {}", error.what());
  }
  trash_.KeepCatalog();
}

}  // namespace clogfs
