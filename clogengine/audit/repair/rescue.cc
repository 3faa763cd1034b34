#include "clogengine/audit/repair/rescue.h"

#include <fmt/format.h>

#include "clogengine/audit/repair/salvage.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {

Rescue::Rescue(const std::function<ClusterView()>& look, const RescueOptions& options,
               Repairer& repairer)
    : repairer_(repairer) {
  JudgeOptions how{.evidence = {.time = std::chrono::seconds(0),
                                .allow_stale = options.allow_stale,
                                .meter = options.meter},
                   .for_repair = true,
                   .wanted = options.wanted};
  // Checksums alone can show that the copy mends everything. A doubt calls for all the evidence.
  judge_ = JudgeUntilSure(look, how);
  programs_.emplace(judge_->view().data, options.bindir);
  Plan();
  const bool has_doubt = judge_->verdicts().coverage.Has(Unseen::kOutOfTime);
  if (plan_.IsCertain() && !has_doubt && options.sources.Empty() && !options.hints) return;

  const bool hints = MayMendHints(options);
  how.evidence = {{}, options.sources, options.allow_stale, hints, options.meter};
  how.needs = {options.assume, hints, hints && options.allow_stale};
  judge_ = JudgeUntilSure(look, how);
  const Verdicts& verdicts = judge_->verdicts();
  const Misreading misreading(*judge_, hints ? repairer.undo_folder().Misread() : "");
  if (!verdicts.is_blocked && interrupted_.empty()) aftermath_ = FindAftermath(*judge_, misreading);
  // Once hints have been mended, the rows are as a repair has decided.
  if (!hints) misread_ = misreading.Record();
  // With a table unseen, a transaction could not be put right whole.
  if (hints && !verdicts.is_blocked && !verdicts.coverage.LacksAny(Unseen::kUnreadableTable))
    hints_.emplace(*judge_, misreading, aftermath_, repairer.page_editor());
  Plan();
  const DataDirectory& data = judge_->view().data;
  salvage_folder_ = options.salvage.empty() ? data.PathOf(kSalvageFolder) : options.salvage;
  Rehearse(misreading);
}

// With no WAL to start from there can be no trial server, so that is cured first.
bool Rescue::MayMendHints(const RescueOptions& options) const {
  const Bounds& bounds = judge_->bounds();
  if (std::ranges::count(judge_->verdicts().findings, FindingKind::kLostWal, &Finding::kind) > 0)
    return false;
  if (bounds.shut_down || !options.hints)
    return bounds.shut_down && (options.hints || !interrupted_.empty());
  throw Problem("--hints needs a primary that was stopped cleanly",
                bounds.server_runs ? "A server is running in this data directory."
                                   : "It has WAL to replay, which would overwrite table pages.",
                fmt::format("{}\"{}\" shows the next step.", bounds.server_runs ? "Stop it. " : "",
                            RepairInvocation(judge_->view().data)));
}

bool Rescue::HasServedWrongAnswers() const {
  return !aftermath_.tables.empty() || (rehearsal_ && !rehearsal_->Damage().empty()) ||
         std::ranges::any_of(judge_->verdicts().segments, &SegmentVerdict::wrong_hints);
}

void Rescue::Rehearse(const Misreading& misreading) {
  const bool edits_tables =
      hints_ && plan_.may_write &&
      (!hints_->relations().empty() ||
       (!interrupted_.empty() && plan_.earlier == RepairPlan::Earlier::kFinished));
  // Until all else is mended, PostgreSQL would only stumble over that.
  if (!edits_tables &&
      (!judge_->bounds().shut_down || plan_.leftovers.size() > aftermath_.tables.size()))
    return;
  try {
    rehearsal_.emplace(*judge_, *programs_, plan_, misreading, edits_tables ? &*hints_ : nullptr,
                       interrupted_);
  } catch (const Problem& problem) {
    if (edits_tables) throw;
    return plan_.doubts.push_back(
        {"base", "cannot tell whether a server that read the wrong pages has removed long values",
         fmt::format("Dump each table to see. clogfs could not: {}. {}", problem.what(),
                     problem.detail())});
  }
  Plan();
  std::ranges::copy(rehearsal_->Damage(), std::back_inserter(plan_.leftovers));
  for (const auto& [table, rows] : rehearsal_->left_out()) {
    salvaged_.push_back({*table, rows.size(), salvage_folder_});
    if (std::ranges::count(plan_.leftovers, table->file, &Leftover::file) > 0) continue;
    plan_.leftovers.push_back(
        {table->file,
         fmt::format("no index can reach {} of {}", Counted(rows.size(), "row"), table->Text()),
         "The repair writes those out, and removes them. Merge them by hand."});
  }
}

void Rescue::SaveWhatRemains() {
  if (!rehearsal_ || (rehearsal_->to_reindex().empty() && salvaged_.empty())) return;
  Salvage salvage(salvage_folder_, repairer_.disk());
  for (auto told = salvaged_.begin(); const auto& [table, rows] : rehearsal_->CopyOutHeldRows()) {
    const uint64_t written = std::ranges::count(rows, '\n');
    if (written < told->rows) {
      plan_.leftovers.push_back({table->file,
                                 fmt::format("PostgreSQL could not write out {} of {}",
                                             Counted(told->rows - written, "row"), table->Text()),
                                 "Take them from a backup."});
    }
    *told++ = {*table, written, salvage.SaveRows(*table, rows)};
  }
  sql_file_ = salvage.SaveReindexing(rehearsal_->to_reindex());
}

void Rescue::Apply() {
  SaveWhatRemains();
  repairer_.Apply(
      plan_, std::bind_front(&Judge::ImageOf, judge_.get()),
      [this](const EditTaker& take) { hints_->ForEachEdit(take); }, misread_);
}

void Rescue::Plan() {
  const ClusterView& view = judge_->view();
  std::set<std::string> linked = {"base", wal::Folder(view.data.version)};
  for (const DirectoryEntry& link : ListIfPossible(*view.folder, "pg_tblspc"))
    linked.insert("pg_tblspc/" + link.name);
  plan_ = PlanRepair({view.data, judge_->verdicts(), ReplayOf(judge_->bounds()),
                      programs_->ReplayCommand(), judge_->bounds().IsFreshFromAReset(), &aftermath_,
                      hints_ ? std::optional(hints_->relations()) : std::nullopt, interrupted_,
                      linked, repairer_.links()});
}

}  // namespace clogfs
