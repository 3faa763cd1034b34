#include "clogengine/audit/rescue.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/audit/judge/references.h"
#include "clogengine/audit/wal_scan.h"
#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

const char* ReasonText(HoldReason reason) {
  switch (reason) {
    case HoldReason::kVersionGone:
      return "a version of one of its rows is gone";
    case HoldReason::kKeyTaken:
      return "another row may have taken a key of its";
    case HoldReason::kBuildsOnHeld:
      return "it changed a row of another that is held back";
    default:
      return "one of its rows has been changed again, or its old version is gone";
  }
}

}  // namespace

bool WantsRescue(const RepairPlan& plan, const RescueWishes& wishes) {
  const auto is_certain = [](const RepairStep& step) {
    return step.freshness == Freshness::kCertain;
  };
  return plan.steps.empty() || !plan.leftovers.empty() ||
         !std::ranges::all_of(plan.steps, is_certain) || !wishes.outside.Empty() || wishes.hints;
}

Rescue::Rescue(const ClusterView& view, const CheckReport& report, Sources& sources,
               const RescueWishes& wishes, const Meter& meter, RepairPlan& plan)
    : view_(view),
      sources_(sources),
      wishes_(wishes),
      meter_(meter),
      plan_(plan),
      outside_(OpenOutside(view, wishes.outside)),
      troubles_(plan.troubles) {
  if (wishes.hints && !IsShutDown(view)) {
    throw Problem("--hints needs a server that was stopped cleanly",
                  view.server_runs ? "A server is running in this data directory."
                                   : "It has WAL to replay, which would overwrite table pages.",
                  view.server_runs ? "Stop it first."
                                   : "Repair without --hints, start the server with no clients and "
                                     "with autovacuum off, stop it, and then use --hints.");
  }
  const Freshness least = wishes.use_unproven ? Freshness::kStale : Freshness::kUnproven;
  for (auto& [segment, trouble] : troubles_) {
    for (const PageNumber page : Numbers(trouble.lost)) {
      const std::optional<Offer> offer = sources.Find({segment, page}, trouble.truncated);
      if (!offer || offer->freshness < least || IsBlank(offer->image) ||
          !IsPossible({segment, page}, offer->image) ||
          HasManySubCommitted({segment, page}, offer->image)) {
        continue;
      }
      borrowed_.insert({segment, page});
      trouble.lost.reset(page);
      trouble.suspected.set(page);
      trouble.vouched.set(page);
      trouble.uncertain[page] = offer->freshness != Freshness::kCertain;
    }
    // A transaction may have committed since the copy was saved, so its zeros prove nothing.
    if (wishes.use_unproven || segment.slru != Slru::kXact) trouble.uncertain.reset();
    trouble.suspected |= trouble.uncertain;
    trouble.vouched &= ~trouble.uncertain;
  }

  // An archive can be vast and slow, so at first a restore command goes only as far back as the
  // known damage.
  WalDepth depth = DepthFor(view.control, plan.troubles, report);
  const bool is_damage_known = std::ranges::any_of(plan.troubles, [](const auto& one) {
    return (one.second.lost | one.second.suspected).any();
  });
  if (wishes.hints || !is_damage_known) depth.Include(WalDepth::OfAllInUse(view.control));
  Examine(report, depth);
  if (tally_.unknown > 0 && evidence_->wal().chain().stopped_early && outside_.command) {
    depth.Include(WalDepth::OfAllInUse(view.control));
    Examine(report, depth);
  }

  if (tally_.needed > 0) FindUndecidedRows();
  blocked() ? WithdrawDoubtedSteps() : AddSteps();
  LeaveQueue(report);
  LeaveUnknown();
  if (blocked()) return;
  if (wishes.hints) {
    if (!evidence_->rows().complete()) {
      throw Problem("--hints needs to read every table",
                    evidence_->passed_over().named.back().message + ".",
                    "Mend that first, or repair without --hints.");
    }
    hints_.emplace(*evidence_, *cross_check_);
    if (hints_->Edits())
      plan.edit_tables = [this](const EditTaker& take) { hints_->ForEachEdit(take); };
  }
  LeaveHints();
}

void Rescue::Examine(const CheckReport& report, const WalDepth& fetched) {
  WalDepth at_hand = WalDepth::OfAllInUse(view_.control);
  at_hand.Include(fetched);
  cross_check_.reset();
  evidence_.emplace(
      view_, outside_,
      EvidenceWishes{
          {at_hand, fetched, wishes_.use_unproven, wishes_.hints}, true, wishes_.use_unproven},
      meter_);
  cross_check_.emplace(report, *evidence_,
                       CrossCheckWishes{.troubles = troubles_,
                                        .amend = std::bind_front(&Rescue::Restored, this),
                                        .observe = wishes_.observe,
                                        .assume = wishes_.assume,
                                        .keeps_content = true,
                                        .keeps_outcomes = wishes_.hints,
                                        .trusts_files = wishes_.hints && wishes_.use_unproven});
  tally_ = {};
  for (const CheckedSegment& one : cross_check_->segments()) tally_.Add(one.tally);
}

// The evidence is held against the file as the copy would leave it.
Bytes Rescue::Restored(SegmentId segment, Bytes content) const {
  const auto step = std::ranges::lower_bound(plan_.steps, segment, {}, &RepairStep::segment);
  if (step != plan_.steps.end() && step->segment == segment) {
    content = Repaired(std::move(content), *step, sources_);
  }
  for (auto page = borrowed_.lower_bound({segment});
       page != borrowed_.end() && page->segment == segment; ++page) {
    content.resize(std::max<size_t>(content.size(), (page->page + 1) * kPageBytes));
    content.replace(page->page * kPageBytes, kPageBytes,
                    sources_.Find(*page, troubles_.at(segment).truncated).value().image);
  }
  return content;
}

void Rescue::AddSteps() {
  for (const CheckedSegment& one : cross_check_->segments()) {
    const auto trouble = troubles_.find(one.segment);
    // Zeros in place of what VACUUM removed would only hide the cause of an error.
    const bool is_pointless = trouble != troubles_.end() && trouble->second.truncated &&
                              one.tally.FromSources() + one.tally.needed == 0;
    if (one.changed.none() || is_pointless) continue;
    auto step = std::ranges::lower_bound(plan_.steps, one.segment, {}, &RepairStep::segment);
    if (step == plan_.steps.end() || step->segment != one.segment) {
      step = plan_.steps.insert(step, {one.segment});
    }
    step->rebuilt = [this, &one] { return cross_check_->ContentOf(one); };
    step->contradicts_copy = true;
    std::erase_if(plan_.leftovers, [&](const Leftover& left) {
      return left.segment == one.segment && (left.pages & ~(one.rewritten | one.changed)).none();
    });
  }
}

bool Rescue::DoubtsCopy(const CheckedSegment& one) const {
  const auto trouble = troubles_.find(one.segment);
  return one.tally.needed > 0 && trouble != troubles_.end() && trouble->second.uncertain.any();
}

// Once in place, such a page would pass for a sound one.
void Rescue::WithdrawDoubtedSteps() {
  for (const CheckedSegment& one : cross_check_->segments()) {
    if (!DoubtsCopy(one)) continue;
    std::erase_if(plan_.steps, [&](const RepairStep& step) { return step.segment == one.segment; });
  }
}

// Whoever asks for a segment that VACUUM removed may need only a restart.
void Rescue::LeaveQueue(const CheckReport& report) {
  const bool brings_back = std::ranges::any_of(plan_.steps, [this](const RepairStep& step) {
    const auto trouble = troubles_.find(step.segment);
    return step.rebuilt && step.segment.slru == Slru::kXact && trouble != troubles_.end() &&
           trouble->second.truncated;
  });
  if (!brings_back) return;
  for (const Finding& finding : report.findings) {
    if (finding.kind != FindingKind::kTransient || !finding.file.starts_with("pg_notify/"))
      continue;
    plan_.leftovers.push_back({finding.file, finding.message, kListenCause});
  }
}

void Rescue::FindUndecidedRows() {
  const auto is_undecided = [this](Xid xid) {
    return (cross_check_->FateOf(xid) & CrossCheck::kUndecided) != 0;
  };
  const bool locks_last = LocksLast(view_);
  TableScan scan(view_, evidence_->passed_over(), meter_);
  undecided_ = TakeCensus(view_, scan, [&](const HeapRow& row) {
    const std::optional<Entry> multixact = Lookups(row, locks_last).multixact;
    if (multixact && cross_check_->IsUndecided(*multixact)) return RowState::kDamaged;
    const bool depends =
        (row.Inserter() && is_undecided(row.xmin)) || (row.Deleter() && is_undecided(row.xmax)) ||
        (row.UpdatingMultixact() && is_undecided(cross_check_->UpdaterOf(row.xmax)));
    return depends ? RowState::kAffected : RowState::kUnaffected;
  });
}

void Rescue::LeaveUnknown() {
  for (const CheckedSegment& one : cross_check_->segments()) {
    const Slru slru = one.segment.slru;
    const std::string file = PathOf(one.segment, view_.data.version);
    if (one.tally.needed == 0) {
      if (!blocked() || one.changed.none()) continue;
      // The copy may have nothing, but that is not what stands in the way.
      std::erase_if(plan_.leftovers,
                    [&](const Leftover& left) { return left.segment == one.segment; });
      plan_.leftovers.push_back(
          {file, fmt::format("\"{}\" can be rebuilt, but waits for the others", file),
           "Nothing is rebuilt until all can be."});
      continue;
    }
    if (!blocked() && (slru == Slru::kXact || cross_check_->undecided_multixacts() == 0)) continue;
    std::erase_if(plan_.leftovers, [&](const Leftover& left) {
      return left.segment == one.segment && left.says_no_more;
    });
    const std::string more = fmt::format(
        "Give more evidence with --from or --restore-command{}.",
        DoubtsCopy(one) ? ", or accept clogfs's old copy with --allow-stale, by which they aborted"
        : tally_.withheld.empty() ? ""
                                  : ", or accept the unproven sources with --allow-stale");
    const std::string message = fmt::format(
        "{} {} unknown {}{} of \"{}\"",
        evidence_->rows().complete() ? "rows depend on"
                                     : "not all tables can be read, so rows may depend on",
        one.tally.needed, EntryNoun(slru), one.tally.needed == 1 ? "" : "s", file);
    plan_.leftovers.push_back(
        {file, message,
         slru == Slru::kXact ? more + " As a last resort, --unknown committed or --unknown aborted "
                                      "decides for all of them."
         : blocked() ? more + " As a last resort, --unknown aborted rebuilds the rest, and leaves "
                              "those rows to pg_surgery."
                     : "No assumption can stand in for a multixact. Do not read those tables until "
                       "you have restored them, or mended the rows with pg_surgery."});
  }
}

void Rescue::LeaveHints() {
  for (const CheckedSegment& one : cross_check_->segments()) {
    const std::string file = PathOf(one.segment, view_.data.version);
    const auto leave = [&](uint64_t count, const char* what, const char* hint) {
      if (count == 0) return;
      plan_.leftovers.push_back({file,
                                 fmt::format("rows have hint bits that {} for {} XID{} of \"{}\"",
                                             what, count, count == 1 ? "" : "s", file),
                                 hint});
    };
    leave(hints_ ? 0 : one.wrong_hints, "are wrong",
          IsShutDown(view_) || view_.server_runs
              ? "A server has read a wrong page, and goes on believing it for those rows. Add "
                "--hints "
                "before you start the server."
              : "A server has read a wrong page, and then crashed. Apply the rest, start the "
                "server with no clients and with autovacuum off, stop it, and then use --hints.");
    leave(one.doubted_hints, "differ from the file",
          "Nothing proves either side. Give more evidence with --from or --restore-command. If you "
          "know the file to be right, use --hints --allow-stale.");
  }
  if (!hints_) return;
  for (const HintedRelation& one : hints_->relations()) {
    if (one.held.rows == 0) continue;
    std::map<HoldReason, std::vector<Xid>> xids;
    for (const HeldTransaction& held : one.held_for) xids[held.reason].push_back(held.xid);
    std::vector<std::string> reasons;
    reasons.reserve(xids.size());
    for (const auto& [reason, some] : xids) {
      reasons.push_back(fmt::format("XID {}: {}", fmt::join(some, ", "), ReasonText(reason)));
    }
    std::vector<std::string> ctids;
    for (const RowPlace place : one.held.first) ctids.push_back(CtidText(place));
    plan_.leftovers.push_back(
        {one.cleared.file,
         fmt::format("{} row{} of {} must stay as the server saw {}, such as {} ({})",
                     one.held.rows, one.held.rows == 1 ? "" : "s", one.cleared.Text(),
                     one.held.rows == 1 ? "it" : "them", fmt::join(ctids, " "),
                     fmt::join(reasons, "; ")),
         "Clearing their hints could kill a row's only version, or double a key. Restore the table "
         "from a backup, or dump and reload it and make those changes again."});
  }
}

}  // namespace clogfs
