#include "clogengine/live/recovery.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/base/problem.h"

namespace clogfs {

void Recovery::Mount() {
  journal_.debts().SyncEverythingNow();
  journal_.debts().UnlistInherited();
  FoundState found = protection_.FindState();
  const bool is_unreadable = found.condition == StateCondition::kUnreadable;
  // On a full disk the copy is about to go, and cannot wait for a server.
  const bool cannot_wait = (found.copy || is_unreadable) && room_.IsCrowdedOut();
  const Occasion occasion =
      lifecycle_.Now().Resting() && !cannot_wait ? Occasion::kIdle : Occasion::kMount;
  // What is left of the state can heal only once, so that waits for the next server too.
  awaits_salvage_ = is_unreadable && occasion == Occasion::kIdle;
  if (awaits_salvage_) return;

  Suspicions suspicions;
  if (found.IsToBeReplayed()) {
    suspicions = Replay(found.copy, occasion);
    found.copy = lifecycle_.Copy();
  } else {
    const bool salvages = is_unreadable && !lifecycle_.RunningServer();
    found.copy = salvages ? protection_.Salvage(suspicions, occasion) : nullptr;
  }
  // A refusal leaves a damaged state as it is, so that the next mount knows as much as this one.
  Judge(found.copy.get(), suspicions, Moment::kMount);
  if (!found.IsToBeReplayed()) lifecycle_.Void(found.Plan().reason);
  found.copy.reset();
  protection_.Watch();
  if (!lifecycle_.Copy() && lifecycle_.Now().MayCreateFiles())
    protection_.Adopt(found.lineage.ungated_server_runs);
  journal_.SyncAll();
}

Suspicions Recovery::Replay(const std::shared_ptr<SecondCopy>& copy, Occasion occasion) {
  const Round round{.occasion = occasion, .settled = world_.handover.log_settled};
  RoundResult result;
  try {
    result = healer_.MendAll(*copy, round);
  } catch (const std::system_error& error) {
    if (occasion != Occasion::kMount || error.code() != std::errc::no_space_on_device) throw;
    return HealInTheLogsRoom(*copy, round);
  }
  // Until the native files have the replayed pages durably, the log must keep naming them.
  journal_.SyncAll();
  try {
    copy->StartEpoch();
    protection_.Protect(copy, false);
  } catch (const std::runtime_error& error) {
    lifecycle_.Void(error.what());
    return {.wrong = Union(result.disputed, result.wrong)};
  }
  if (!result.check.confirmed) lineage_.Lose(*copy, result.check);
  return {.disputed = result.disputed};
}

// On a full disk, the copy gives up its log so that the files can be healed, and is void
// afterwards.
Suspicions Recovery::HealInTheLogsRoom(SecondCopy& copy, Round round) try {
  copy.StartEpoch();
  lifecycle_.folder().EmptyLog();
  round.reads_everything = true;
  const RoundResult result = healer_.MendAll(copy, round);
  journal_.SyncAll();
  lifecycle_.Void(Room::kTooLittle);
  return {.wrong = Union(result.disputed, result.wrong)};
} catch (const std::runtime_error& error) {
  throw Problem("refusing to let a server start on damaged files",
                fmt::format("The disk is too full to heal them: {}.", error.what()),
                "Free a few megabytes, and try again.", Problem::Kind::kDamage);
}

// Throws the start gate's refusal. Otherwise the damage goes on record, now or at the adoption.
void Recovery::Judge(SecondCopy* copy, const Suspicions& suspicions, Moment moment) {
  // At rest the files may yet be replaced, and the next server's start judges them again.
  const bool is_harmful = start_gate_.Judge(copy, suspicions, moment, !lifecycle_.Now().Resting());
  if (!damage_.IsJudged() || !lifecycle_.Copy()) return;
  if (suspicions.disputed.empty() || !is_harmful) return healer_.RecordDamage();
  // The server is to get the files as they are, and only the trash can keep the other version.
  lifecycle_.Void("the start was allowed on files that differ from the copy");
}

void Recovery::AdmitServer(bool starting) {
  damage_.EndRefusals();
  const auto control = ParseControlFile(lineage_.control().Image(), world_.version);
  lineage_.control().NoteCleanStart(starting && control && control->IsShutDown() ? control
                                                                                 : std::nullopt);
  Suspicions suspicions;
  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) {
    const RoundResult result = healer_.MendAll(*copy, {Occasion::kServerStart});
    if (!result.check.confirmed) lineage_.Lose(*copy, result.check);
    if (starting) suspicions.disputed = result.disputed;
  }
  const std::shared_ptr<SecondCopy> copy =
      awaits_salvage_ && starting ? protection_.Salvage(suspicions, Occasion::kServerStart)
                                  : lifecycle_.Copy();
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
      PagesBySegment damaged = start_gate_.SearchToTheEnd(lifecycle_.Copy().get());
      if (!lifecycle_.Now().GatedServerRuns()) return;
      damage_.NoteJudgement(std::move(damaged), true);
      if (lifecycle_.Copy()) healer_.RecordDamage();
    } catch (const std::runtime_error& error) {
      spdlog::warn("the search for damage failed: {}", error.what());
    }
  };
}

}  // namespace clogfs
