#include "clogengine/live/recovery.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

// Each takes a record in the log, which must not fill up.
constexpr size_t kMostCondemnedSegments = 4096;

std::map<SegmentId, PageSet> Union(std::map<SegmentId, PageSet> all,
                                   const std::map<SegmentId, PageSet>& more) {
  for (const auto& [segment, pages] : more) all[segment] |= pages;
  return all;
}

}  // namespace

void Recovery::Run() {
  const bool attaching = lifecycle_.Attaching();
  const bool at_mount = !world_.handover.mounted && !attaching;
  if (at_mount) journal_.debts().SyncEverythingNow();
  const std::string unusable = WhyStateIsUnusable();
  if (unusable.empty() && (at_mount || lifecycle_.Now().MayCreateFiles()))
    lifecycle_.folder().Migrate();
  auto [condition, copy] = unusable.empty() && !attaching ? OpenState() : OpenedState();
  const LineageFacts facts = lineage_.FactsAtRecovery(copy.get());
  const RecoveryPlan plan = PlanRecovery(condition, facts);
  const bool replays = plan.action == RecoveryPlan::Action::kReplay;
  // What is left of the state can heal only once, so that waits for the next server too.
  if (at_mount && condition == StateCondition::kUnreadable &&
      OccasionOfRecovery() == Occasion::kIdle) {
    awaits_salvage_ = true;
    return lifecycle_.NoteServing();
  }
  Suspicions suspicions;
  if (replays) {
    suspicions = Replay(copy);
    copy = lifecycle_.Copy();
  } else {
    const bool salvages = condition == StateCondition::kUnreadable && !lifecycle_.RunningServer() &&
                          (at_mount || !lifecycle_.Now().Resting());
    copy = salvages ? Salvage(suspicions, OccasionOfRecovery()) : nullptr;
  }
  TakeOverDebts(suspicions);

  // A refusal leaves a damaged state as it is, so that the next mount knows as much as this one.
  if (at_mount) {
    Judge(copy.get(), suspicions, Moment::kMount);
  } else if (!replays) {
    damaged_ = std::move(suspicions.wrong);
  }
  if (!replays) lifecycle_.Void(attaching ? kWhileAttaching : plan.reason);
  copy.reset();
  if (const std::string unwatched = world_.watch.Mend(); !unwatched.empty()) {
    lifecycle_.Void(unwatched);
  }
  // Requests wait meanwhile, so under a server the rest is left to the background.
  if (at_mount || !lifecycle_.RunningServer()) {
    if (!lifecycle_.Copy() && lifecycle_.Now().MayCreateFiles()) Adopt(facts.ungated_server_runs);
    if (at_mount) journal_.SyncAll();
  }
  lifecycle_.NoteServing();
}

std::string Recovery::WhyStateIsUnusable() const {
  if (!world_.handover.shuns_state) return StateFolder::WhyUnusable(*world_.files.global);
  return "several workers in a row have failed, so this one leaves the state alone. See the log. "
         "\"clogfs upgrade\" or a new mount tries again";
}

Recovery::OpenedState Recovery::OpenState() const try {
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

Occasion Recovery::OccasionOfRecovery() const {
  if (lifecycle_.Now().GatedServerRuns()) return Occasion::kServerRuns;
  if (world_.handover.mounted) return Occasion::kIdle;
  // On a full disk the copy is about to go, and cannot wait for a server.
  return lifecycle_.Now().Resting() && !segments_.room().IsCrowdedOut() ? Occasion::kIdle
                                                                        : Occasion::kMount;
}

Suspicions Recovery::Replay(const std::shared_ptr<SecondCopy>& copy) {
  const bool takes_over = world_.handover.mounted;
  Round round{.occasion = OccasionOfRecovery(),
              .settled = world_.handover.log_settled,
              .takes_over = takes_over};
  const bool live = round.occasion == Occasion::kServerRuns;
  if (live) round.changed_since = journal_.debts().NamesSettled();
  RoundResult result;
  try {
    result = segments_.MendAll(*copy, round);
  } catch (const std::system_error& error) {
    if (round.occasion != Occasion::kMount || error.code() != std::errc::no_space_on_device) throw;
    return HealInTheLogsRoom(*copy, round);
  }
  if (result.failed) {
    // The listed pages are checked one by one. For the others there was only the log.
    if (journal_.debts().HadUnlisted())
      journal_.debts().NoteLost("a page could not be written again");
    journal_.debts().OweEverything();
  }
  // Until the native files have the replayed pages durably, the log must keep naming them.
  if (!takes_over) journal_.SyncAll();
  try {
    if (takes_over) {
      ContinueWith(copy);
    } else {
      copy->StartEpoch();
      Protect(copy, false);
    }
  } catch (const std::runtime_error& error) {
    lifecycle_.Void(error.what());
    return {.wrong = Union(result.disputed, result.wrong)};
  }
  if (!result.check.confirmed) lineage_.Lose(*copy, result.check);
  return {.disputed = result.disputed, .wrong = live ? result.wrong : decltype(result.wrong)()};
}

// On a full disk, the copy gives up its log so that the files can be healed, and is void
// afterwards.
Suspicions Recovery::HealInTheLogsRoom(SecondCopy& copy, Round round) try {
  copy.StartEpoch();
  lifecycle_.folder().EmptyLog();
  round.reads_everything = true;
  const RoundResult result = segments_.MendAll(copy, round);
  journal_.SyncAll();
  lifecycle_.Void(Room::kTooLittle);
  return {.wrong = Union(result.disputed, result.wrong)};
} catch (const std::runtime_error& error) {
  throw Problem("refusing to let a server start on damaged files",
                fmt::format("The disk is too full to heal them: {}.", error.what()),
                "Free a few megabytes, and try again.", Problem::Kind::kDamage);
}

// Goes on where the last worker left off, with nothing synced.
void Recovery::ContinueWith(std::shared_ptr<SecondCopy> copy) {
  const auto durable = ParseControlFile(copy->Control().images.front(), world_.version);
  if (!durable) throw Malformed("pg_control does not verify");
  lineage_.control().NoteDurable(*durable);
  copy->ContinueEpoch(world_.handover.log_settled);
  lifecycle_.folder().Hold();
  journal_.group().MarkDirty(copy->log());
  lifecycle_.Protect(std::move(copy), EngineEvent::kReplayed);
}

// Has the next barrier cover what the last worker had changed. An error in syncing that may have
// died with it, and so a page counts only if it is still right and is written again.
void Recovery::TakeOverDebts(const Suspicions& suspicions) {
  TakeoverDebts& debts = journal_.debts();
  if (world_.handover.mounted) {
    for (auto& [slru, native] : segments_.natives()) native.MarkDirty(".");
  }
  const bool live = lifecycle_.Now().GatedServerRuns();
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (live && debts.HadLostNames() &&
      (!copy || world_.handover.unlogged_changes || !suspicions.wrong.empty() ||
       !HasItsFiles(*copy))) {
    debts.NoteLost("a segment was deleted or replaced");
  }
  try {
    // With no gated server, someone may be writing the same pages beneath the mounts.
    for (const PageId page : live ? debts.Inherited() : std::vector<PageId>()) {
      if (segments_.WriteAgain(page)) continue;
      debts.NoteLost(page, fmt::format("page {} of \"{}\" is not as it was written", page.page,
                                       PathOf(page.segment, world_.version)));
    }
    if (debts.OwesControl() && !WriteControlAgain(copy.get()) && live) {
      debts.NoteLost("pg_control is not as it was written");
    }
  } catch (const std::system_error& error) {
    if (!live) throw;
    debts.NoteLost(error.what());
  }
  debts.UnlistInherited();
}

bool Recovery::HasItsFiles(const SecondCopy& copy) const {
  return std::ranges::includes(ListSegments(segments_.natives()), copy.Segments());
}

bool Recovery::WriteControlAgain(const SecondCopy* copy) {
  Bytes image = lineage_.control().Image();
  if (!journal_.debts().AcceptsControl(image) && copy != nullptr) {
    image = copy->Control().images.back();
  }
  if (!journal_.debts().AcceptsControl(image)) return false;
  lineage_.control().With([&](File& file) { file.Write(0, image); });
  return true;
}

// Heals from what is left of an unreadable state. Null if that is of no use.
std::shared_ptr<SecondCopy> Recovery::Salvage(Suspicions& suspicions, Occasion occasion) {
  std::shared_ptr<SecondCopy> copy;
  try {
    copy = lifecycle_.folder().Salvage(lineage_.control().Image(), world_.version);
  } catch (const std::runtime_error& error) {
    spdlog::warn("nothing of the state can be salvaged: {}", error.what());
  }
  if (!copy || world_.files.data->Stat("backup_label")) return nullptr;
  const RoundResult result =
      segments_.MendAll(*copy, {.occasion = occasion, .reads_everything = true});
  if (!result.check.confirmed) return nullptr;
  journal_.SyncAll();  // The healing must outlast the state that could repeat it.
  suspicions = {result.disputed, result.wrong};
  if (occasion == Occasion::kIdle) suspicions.wrong = Union(result.disputed, result.wrong);
  return copy;
}

// Throws the start gate's refusal. Otherwise the damage goes on record, now or at the adoption.
void Recovery::Judge(SecondCopy* copy, Suspicions suspicions, Moment moment) {
  const bool disputes = !suspicions.disputed.empty();
  damaged_ = start_gate_.Judge(copy, suspicions, moment);
  // The files may yet be replaced, and the next server's start judges them again.
  if (lifecycle_.Now().Resting()) return damaged_.clear();
  judged_ = true;
  if (!lifecycle_.Copy()) return;
  if (!disputes) return Condemn();
  // The server is to get the files as they are, and only the trash can keep the other version.
  lifecycle_.Void("the start was allowed on files that differ from the copy");
}

void Recovery::Condemn() {
  judged_ = false;
  Condemn(std::exchange(damaged_, {}));
}

void Recovery::Condemn(const std::map<SegmentId, PageSet>& damaged) {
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
  const auto control = ParseControlFile(lineage_.control().Image(), world_.version);
  lineage_.control().NoteCleanStart(starting && control && control->IsShutDown() ? control
                                                                                 : std::nullopt);
  Suspicions suspicions;
  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) {
    const RoundResult result = segments_.MendAll(*copy, {Occasion::kServerStart});
    if (!result.check.confirmed) lineage_.Lose(*copy, result.check);
    if (starting) suspicions.disputed = result.disputed;
  }
  const std::shared_ptr<SecondCopy> copy =
      awaits_salvage_ && starting ? Salvage(suspicions, Occasion::kServerStart) : lifecycle_.Copy();
  Judge(copy.get(), suspicions, starting ? Moment::kServerStart : Moment::kServerRuns);
  if (std::exchange(awaits_salvage_, false))
    lifecycle_.Void(PlanRecovery(StateCondition::kUnreadable, {}).reason);

  lifecycle_.On(EngineEvent::kServerAdmitted);
}

std::function<void()> Recovery::TakeSearch() {
  if (!lifecycle_.Now().MayDefer() || !lifecycle_.Copy() || !start_gate_.TakeUnfinishedSearch())
    return nullptr;
  return [this] {
    try {
      const auto damaged = start_gate_.SearchToTheEnd(lifecycle_.Copy().get());
      if (lifecycle_.Now().GatedServerRuns()) Condemn(damaged);
    } catch (const std::runtime_error& error) {
      spdlog::warn("the search for damage failed: {}", error.what());
    }
  };
}

void Recovery::GiveUpState(const std::string& reason) {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  try {
    // With no server, whoever removed the marker means the files to stand.
    if (copy && (server_runs || lifecycle_.folder().HasMarker()) && lineage_.KeepOrVoid(*copy)) {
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

Recovery::Adoption Recovery::Adopt(bool ungated_server_runs) {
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
    const uint64_t log_bytes = segments_.room().ForNewLog();
    std::string hindrance = WhyStateIsUnusable();
    if (hindrance.empty()) hindrance = world_.watch.Mend();
    if (hindrance.empty() && log_bytes == 0) hindrance = Room::kTooLittle;
    if (!hindrance.empty()) {
      StayOff(hindrance);
      return Adoption::kMustWait;
    }
    lifecycle_.Void(reason);  // The last try may have been refused.
    lifecycle_.MakeVoidDurable();
    if (!judged_) {
      damaged_ = start_gate_.Judge(nullptr, {.wrong = damaged_},
                                   server_runs ? Moment::kServerRuns : Moment::kIdle);
    }
    TrashOldCatalog();
    for (auto& [slru, native] : segments_.natives()) native.CloseReplacedFiles();
    segments_.history().ForgetDiagnoses();
    segments_.room().Keep(log_bytes, true);
    world_.handover.damage_unrecorded = !damaged_.empty();
    Protect(lifecycle_.folder().Create(log_bytes), true);
  } catch (const std::runtime_error& error) {
    StayOff(error.what());
    lifecycle_.Void(error.what());  // It may have got as far as the marker.
    return Adoption::kFailed;
  }
  Condemn();
  world_.handover.damage_unrecorded = false;
  ++counters_.adoptions;
  spdlog::info("adopted the native files as they are ({})", reason);
  return Adoption::kDone;
}

void Recovery::StayOff(const std::string& reason) {
  // The files may be mended by the time that it is tried again.
  damaged_.clear();
  judged_ = false;
  if (reason == lifecycle_.WhyOff()) return;
  spdlog::warn("protection is off: {}", reason);
  lifecycle_.Void(reason);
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
