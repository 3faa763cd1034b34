#include "clogengine/audit/repair/rescue.h"

#include <fmt/format.h>

#include "clogengine/audit/repair/salvage.h"
#include "clogengine/base/problem.h"

namespace clogfs {

Rescue::Rescue(const std::function<ClusterView()>& look, const RescueOptions& options,
               Repairer& repairer)
    : repairer_(repairer) {
  const std::set<std::string> interrupted = repairer.InterruptedTables();
  JudgeOptions how{.evidence = {.time = std::chrono::seconds(0),
                                .allow_stale = options.allow_stale,
                                .meter = options.meter},
                   .for_repair = true,
                   .wanted = options.wanted};
  // Checksums alone can show that the copy mends everything. A doubt calls for all the evidence.
  judge_ = JudgeUntilSure(look, how);
  Plan(interrupted);
  const bool has_doubt = judge_->verdicts().coverage.Has(Unseen::kOutOfTime);
  if (plan_.IsCertain() && !has_doubt && options.sources.Empty() && !options.hints) return;

  const bool server_runs = judge_->view().server_runs;
  const bool hints = options.hints || (!interrupted.empty() && judge_->bounds().shut_down);
  if (hints && !judge_->bounds().shut_down) {
    throw Problem("--hints needs a server that was stopped cleanly",
                  server_runs ? "A server is running in this data directory."
                              : "It has WAL to replay, which would overwrite table pages.",
                  server_runs ? "Stop it first."
                              : "Repair without --hints, start the server with no clients and with "
                                "autovacuum off, stop it, and then use --hints.");
  }
  how.evidence = {{}, options.sources, options.allow_stale, hints, options.meter};
  how.needs = {options.assume, hints, hints && options.allow_stale};
  judge_ = JudgeUntilSure(look, how);
  // With a table unseen, a transaction could not be put right whole.
  const Verdicts& verdicts = judge_->verdicts();
  if (hints && !verdicts.is_blocked && !verdicts.coverage.LacksAny(Unseen::kUnreadableTable))
    hints_.emplace(*judge_, repairer.page_editor());
  Plan(interrupted);
  const DataDirectory& data = judge_->view().data;
  salvage_folder_ = options.salvage.empty() ? data.PathOf(kSalvageFolder) : options.salvage;
  Rehearse({data, options.bindir}, interrupted);
}

void Rescue::Rehearse(const ServerPrograms& programs, const std::set<std::string>& interrupted) {
  const bool edits_tables =
      !plan_.tables.empty() ||
      (hints_ && !interrupted.empty() && plan_.earlier == RepairPlan::Earlier::kFinished);
  // Until all else is mended, PostgreSQL would only stumble over that.
  if (!edits_tables && (!judge_->bounds().shut_down || !plan_.leftovers.empty())) return;
  try {
    rehearsal_.emplace(*judge_, programs, plan_, edits_tables ? &*hints_ : nullptr, interrupted);
  } catch (const Problem& problem) {
    if (edits_tables) throw;
    return plan_.doubts.push_back(
        {"base", "cannot tell whether a server that read the wrong pages has removed long values",
         fmt::format("Dump each table to see. clogfs could not: {}. {}", problem.what(),
                     problem.detail())});
  }
  Plan(interrupted);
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
  sql_file_ = salvage.SaveReindexing(InOrderOfReindexing(rehearsal_->to_reindex()));
}

void Rescue::Apply() {
  SaveWhatRemains();
  repairer_.Apply(plan_, std::bind_front(&Judge::ImageOf, judge_.get()),
                  [this](const EditTaker& take) { hints_->ForEachEdit(take); });
}

void Rescue::Plan(const std::set<std::string>& interrupted) {
  const ClusterView& view = judge_->view();
  std::set<std::string> linked = {"base", wal::Folder(view.data.version)};
  for (const DirectoryEntry& link : ListIfPossible(*view.folder, "pg_tblspc"))
    linked.insert("pg_tblspc/" + link.name);
  plan_ =
      PlanRepair({view.data, judge_->verdicts(), !judge_->bounds().shut_down && !view.server_runs,
                  hints_ ? std::optional(hints_->relations()) : std::nullopt, interrupted, linked,
                  repairer_.links()});
  const auto& reset = judge_->bounds().last_reset;
  if (!reset || reset->checkpoint != view.control.checkpoint) return;
  plan_.doubts.push_back(
      {kControlFilePath, "cannot tell whether pg_resetwal has thrown away WAL that replay needed",
       "It has not, if the server had stopped cleanly. If it had crashed, commits are lost and "
       "tables may be inconsistent, and no repair shows or mends that. Then promote a standby, or "
       "restore from a backup."});
}

}  // namespace clogfs
