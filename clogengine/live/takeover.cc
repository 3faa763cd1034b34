#include "clogengine/live/takeover.h"

#include <fmt/core.h>

#include <algorithm>

#include "clogengine/base/problem.h"

namespace clogfs {

void Takeover::Run() {
  FoundState found = protection_.FindState();
  Suspicions suspicions;
  if (found.IsToBeReplayed()) {
    suspicions = Replay(found.copy);
  } else if (found.condition == StateCondition::kUnreadable && !lifecycle_.RunningServer() &&
             !lifecycle_.Now().Resting()) {
    protection_.Salvage(suspicions, Occasion::kIdle);
  }
  found.copy.reset();
  TakeOverDebts(suspicions);
  if (!found.IsToBeReplayed()) {
    damage_.Suspect(std::move(suspicions.wrong));
    lifecycle_.Void(lifecycle_.Attaching() ? kWhileAttaching : found.Plan().reason);
  }
  protection_.Watch();
  // Under a server that is left to the background.
  if (!lifecycle_.RunningServer() && !lifecycle_.Copy() && lifecycle_.Now().MayCreateFiles())
    protection_.Adopt(found.lineage.ungated_server_runs);
}

Suspicions Takeover::Replay(const std::shared_ptr<SecondCopy>& copy) {
  const bool live = lifecycle_.Now().GatedServerRuns();
  const RoundResult result = healer_.MendAll(
      *copy, {.occasion = live ? Occasion::kServerRuns : Occasion::kIdle,
              .settled = world_.handover.log_settled,
              .takes_over = true,
              .changed_since = live ? journal_.debts().NamesSettled() : Clock::Date()});
  if (result.failed) {
    // The listed pages are checked one by one. For the others there was only the log.
    if (journal_.debts().HadUnlisted())
      journal_.debts().NoteLost("a page could not be written again");
    journal_.debts().OweEverything();
  }
  try {
    ContinueWith(copy);
  } catch (const std::runtime_error& error) {
    lifecycle_.Void(error.what());
    return {.wrong = Union(result.disputed, result.wrong)};
  }
  if (!result.check.confirmed) lineage_.Lose(*copy, result.check);
  return {.disputed = result.disputed, .wrong = live ? result.wrong : PagesBySegment()};
}

// Goes on where the last worker left off, with nothing synced.
void Takeover::ContinueWith(std::shared_ptr<SecondCopy> copy) {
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
void Takeover::TakeOverDebts(const Suspicions& suspicions) {
  TakeoverDebts& debts = journal_.debts();
  if (world_.handover.mounted) {
    for (auto& [slru, native] : natives_) native.MarkDirty(".");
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
      if (healer_.WriteAgain(page)) continue;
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

bool Takeover::HasItsFiles(const SecondCopy& copy) const {
  return std::ranges::includes(ListSegments(natives_), copy.Segments());
}

bool Takeover::WriteControlAgain(const SecondCopy* copy) {
  Bytes image = lineage_.control().Image();
  if (!journal_.debts().AcceptsControl(image) && copy != nullptr) {
    image = copy->Control().images.back();
  }
  if (!journal_.debts().AcceptsControl(image)) return false;
  lineage_.control().With([&](File& file) { file.Write(0, image); });
  return true;
}

}  // namespace clogfs
