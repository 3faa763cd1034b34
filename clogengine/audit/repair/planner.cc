#include "clogengine/audit/repair/planner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace clogfs {
namespace {

constexpr const char* kMoreEvidence = "Give more evidence with --from or --restore-command";

// By the replay that must come first.
constexpr std::array kWaysToHints = {
    "Add --hints before you start the server",
    "It has crashed. Apply the rest, let no client in, and have the WAL replayed before --hints",
    "Make this standby anew. If its primary is lost, apply the rest, promote it with no clients "
    "and with autovacuum off, stop it, and run",
    "Restore from a backup that is older. Or apply the rest, recover this one with no clients and "
    "with autovacuum off, stop it, and run"};

std::string ReasonsText(const std::vector<HeldTransaction>& held) {
  constexpr std::array kReasons = {
      "",
      "a version of one of its rows is gone",
      "one of its rows has been changed again, or its old version is gone",
      "another row has taken a key of its",
      "it changed a row of another that is held back",
      "a long value of its is gone",
      "it would break a constraint",
      "the repair that was cut off held it back"};
  std::map<HoldReason, std::vector<Xid>> xids;
  for (const HeldTransaction& one : held) xids[one.reason].push_back(one.xid);
  std::string text;
  for (const auto& [reason, some] : xids) {
    text += fmt::format("{}XID {}: {}", text.empty() ? "" : "; ", fmt::join(some, ", "),
                        kReasons.at(static_cast<size_t>(reason)));
  }
  if (!std::ranges::all_of(held, &HeldTransaction::has_known_parts))
    text += "; with no WAL to tell which XIDs belong together, all such are held as one";
  return text;
}

class Planner {
 public:
  explicit Planner(const PlanInputs& inputs) : inputs_(inputs) {}

  RepairPlan Run() {
    const bool may_write = !verdicts_.coverage.Has(Unseen::kFailedSource) &&
                           !Has(FindingKind::kUnfinishedUndo) && !Has(FindingKind::kWrongCounters);
    for (const SegmentVerdict& one : verdicts_.segments) {
      const bool needs_only_copies = (one.rebuilt | one.lost).none() && one.tally.needed == 0;
      const bool may_rebuild = verdicts_.coverage.has_read_rows && !verdicts_.is_blocked;
      if ((one.restoration.pages | one.rebuilt).any() && (needs_only_copies || may_rebuild))
        plan_.steps.push_back(one);
      LeaveUnknown(one);
      LeaveHints(one);
    }
    if (inputs_.hints) PlanHints(*inputs_.hints);
    if (inputs_.aftermath != nullptr) LeaveAftermath(*inputs_.aftermath);
    for (const Finding& finding : verdicts_.findings) Consider(finding);
    if (inputs_.is_fresh_from_a_reset) {
      plan_.doubts.push_back(
          {kControlFilePath,
           "cannot tell whether pg_resetwal has thrown away WAL that replay needed",
           "It has not, if the server had stopped cleanly. If it had crashed, commits are lost and "
           "tables may be inconsistent, and no repair shows or mends that. Then promote a standby, "
           "or restore from a backup."});
    }
    const std::vector<std::string>& blank = verdicts_.coverage.with_blank_pages;
    if (!blank.empty() && std::ranges::any_of(plan_.steps, [](const SegmentVerdict& step) {
          return step.tally.unknown > 0;
        })) {
      plan_.doubts.push_back({"base",
                              fmt::format("rows that were wiped could need the unknown entries. "
                                          "There are pages of zeros in {}, such as {}",
                                          Counted(blank.size(), "table"), blank.front()),
                              "A table can have such pages to spare. If one has lost rows, restore "
                              "it before you repair."});
    }

    std::set<std::string> written = inputs_.interrupted_tables;
    written.insert(plan_.directories.begin(), plan_.directories.end());
    for (const SegmentVerdict& step : plan_.steps)
      written.insert(SlruPath(step.segment.slru, version_));
    for (const HintedRelation& one : plan_.tables) written.insert(one.table.file);
    if (!written.empty()) written.insert("global");
    const std::vector<Leftover> foreign = ForeignAmong(written, inputs_.links);
    plan_.leftovers.insert(plan_.leftovers.begin(), foreign.begin(), foreign.end());
    if (!foreign.empty() || !may_write) return {.leftovers = plan_.leftovers};
    plan_.may_write = true;
    for (const Leftover& link : ForeignAmong(inputs_.linked_folders, inputs_.links)) {
      plan_.doubts.push_back(
          {link.file, link.message, "The repair writes nothing there, but a server would."});
    }
    return std::move(plan_);
  }

 private:
  bool Has(FindingKind kind) const {
    return std::ranges::count(verdicts_.findings, kind, &Finding::kind) > 0;
  }

  // Returns the command, in quotes.
  std::string GoOnToHints() {
    const Replay replay = inputs_.replay;
    const std::string command = fmt::format(
        "{}{} --hints --apply", replay == Replay::kOfACrash ? inputs_.replay_command + " && " : "",
        RepairInvocation(inputs_.data));
    if (replay <= Replay::kOfACrash && !verdicts_.is_blocked && !Has(FindingKind::kLostWal) &&
        !verdicts_.coverage.LacksAny(Unseen::kUnreadableTable)) {
      plan_.next = command;
      plan_.next_does_all = replay == Replay::kNone;
    }
    return "\"" + command + "\".";
  }

  void LeaveAftermath(const Aftermath& aftermath) {
    for (const auto& [table, pruned, revived] : aftermath.tables) {
      std::vector<std::string> deeds;
      if (pruned > 0) deeds.push_back("pruned " + Counted(pruned, "live row"));
      if (revived > 0) deeds.push_back("changed, locked or frozen " + Counted(revived, "dead row"));
      plan_.leftovers.push_back(
          {table.file,
           fmt::format("a server that read a wrong page has {} of {}", fmt::join(deeds, ", and "),
                       table.Text()),
           "No repair undoes that, so their transactions are no longer whole. Compare with a "
           "backup."});
    }
    if (verdicts_.is_blocked || !plan_.next.empty()) return;
    if (!inputs_.hints && !(aftermath.forked.empty() && aftermath.without_a_version.empty())) {
      return plan_.leftovers.push_back(
          {"base",
           "some transactions would double a row, or take its only version, if they came back",
           fmt::format("{}: {}", kWaysToHints.at(static_cast<size_t>(inputs_.replay)),
                       GoOnToHints())});
    }
    if (aftermath.is_complete) return;
    if (inputs_.hints && aftermath.has_ended_rows &&
        std::ranges::any_of(verdicts_.segments, &SegmentVerdict::wrong_hints)) {
      return plan_.leftovers.push_back(
          {"base", "a server that read a wrong page may have pruned or overwritten rows unseen",
           "Only the WAL of the misjudged transactions would tell which. Compare with a backup."});
    }
    const bool may_be_tried = !inputs_.hints && inputs_.replay <= Replay::kOfACrash &&
                              (aftermath.has_made_rows || aftermath.has_ended_rows ||
                               inputs_.replay == Replay::kOfACrash);
    plan_.doubts.push_back(
        {"base", "cannot tell whether a server has read the wrong pages, and pruned rows by them",
         may_be_tried ? "If one may have, let no client in before you have run " + GoOnToHints()
                      : "If one may have, compare with a backup."});
  }

  static const SegmentVerdict* Find(const std::vector<SegmentVerdict>& among, SegmentId segment) {
    const auto found = std::ranges::lower_bound(among, segment, {}, &SegmentVerdict::segment);
    return found != among.end() && found->segment == segment ? &*found : nullptr;
  }

  void Consider(const Finding& finding) {
    const Leftover as_found{finding.file, finding.message, finding.hint};
    if (finding.kind == FindingKind::kMissingFolder || finding.kind == FindingKind::kAbsentFolder) {
      plan_.directories.push_back(finding.file);
    } else if ((finding.kind == FindingKind::kUnsureTimes ||
                finding.kind == FindingKind::kUnsureZeros)) {
      plan_.doubts.push_back(as_found);
    } else if (finding.kind == FindingKind::kUnfinishedRepair) {
      const bool has_doubted_hints =
          std::ranges::any_of(verdicts_.segments, &SegmentVerdict::doubted_hints);
      const bool finishes = !verdicts_.is_blocked && (inputs_.interrupted_tables.empty() ||
                                                      (inputs_.hints && !has_doubted_hints));
      plan_.earlier = finishes ? RepairPlan::Earlier::kFinished : RepairPlan::Earlier::kLeft;
      if (!finishes) plan_.leftovers.push_back(as_found);
    } else if (finding.kind == FindingKind::kOldNotification && Has(FindingKind::kRemoved)) {
      plan_.leftovers.push_back(
          as_found);  // Whoever asks for such a segment may need only a restart.
    } else if (finding.kind == FindingKind::kLostWal ||
               finding.kind == FindingKind::kWrongCounters) {
      plan_.leftovers.push_back(
          {finding.file, finding.message, "Do not start the server, and do not run pg_resetwal."});
    } else if (finding.IsError() && !(finding.verdict && IsAnswered(*finding.verdict))) {
      plan_.leftovers.push_back(finding.verdict ? Unmended(finding) : as_found);
    }
  }

  // By a step, or by a leftover that says more.
  bool IsAnswered(const Verdict& error) const {
    const SegmentVerdict* of = Find(verdicts_.segments, error.segment);
    if (of == nullptr) return false;
    const bool is_assumed =
        error.kind == FindingKind::kDoubtedOutcome || error.kind == FindingKind::kDoubtedZeros;
    if (error.kind == FindingKind::kHinted || is_assumed ||
        (verdicts_.is_blocked && of->tally.needed > 0))
      return true;
    const bool stays_blank = error.kind == FindingKind::kZeroed &&
                             (error.pages & ~(of->restoration.pages | of->rebuilt)).any();
    return Find(plan_.steps, error.segment) != nullptr && !stays_blank;
  }

  Leftover Unmended(const Finding& error) const {
    const SegmentVerdict* of = Find(verdicts_.segments, error.verdict->segment);
    if (of != nullptr && verdicts_.is_blocked && (of->rebuilt | of->restoration.pages).any()) {
      return {error.file, error.message,
              "It can be rebuilt, but waits for the others. Nothing is rebuilt until all can be."};
    }
    if (of != nullptr && of->restoration.withheld.any()) {
      return {error.file, error.message,
              "The only copy is out of date, so committed rows could vanish for good. Prefer a "
              "backup. If "
              "there is none, --allow-stale restores it anyway."};
    }
    return {error.file, error.message, error.hint};
  }

  void LeaveUnknown(const SegmentVerdict& one) {
    const Slru slru = one.segment.slru;
    if (one.tally.needed == 0 ||
        (!verdicts_.is_blocked && (slru == Slru::kXact || !verdicts_.lacks_multixacts)))
      return;
    const std::string file = PathOf(one.segment, version_);
    const char* stale =
        one.restoration.withheld.any()
            ? ", or accept clogfs's copy, which is out of date, with --allow-stale"
        : one.restoration.freshness != Freshness::kCertain
            ? ", or accept clogfs's old copy with --allow-stale, by which they aborted"
        : verdicts_.tally.withheld.empty() ? ""
                                           : ", or accept the unproven sources with --allow-stale";
    const std::string more = fmt::format("{}{}. As a last resort, ", kMoreEvidence, stale);
    plan_.leftovers.push_back(
        {file,
         fmt::format("{} {} of {:?}",
                     verdicts_.coverage.HasAllRows()
                         ? "rows depend on"
                         : "not all tables can be read, so rows may depend on",
                     Counted(one.tally.needed, fmt::format("unknown {}", EntryNoun(slru))), file),
         slru == Slru::kXact
             ? more + "--unknown committed or --unknown aborted decides for all of them."
         : verdicts_.is_blocked
             ? more + "--unknown aborted rebuilds the rest, and leaves those rows to pg_surgery."
             : "No assumption can stand in for a multixact. Do not read those tables until "
               "you have restored them, or mended the rows with pg_surgery."});
  }

  void LeaveHints(const SegmentVerdict& one) {
    const std::string file = PathOf(one.segment, version_);
    const auto leave = [&](uint64_t count, const char* what, const std::string& hint) {
      if (count == 0) return;
      plan_.leftovers.push_back({file,
                                 fmt::format("rows have hint bits that {} for {} of {:?}", what,
                                             Counted(count, "XID"), file),
                                 hint});
    };
    if (!inputs_.hints && one.wrong_hints > 0) {
      leave(one.wrong_hints, "are wrong",
            fmt::format(
                "A server has read a wrong page, and goes on believing it for those rows. {}: {}",
                kWaysToHints.at(static_cast<size_t>(inputs_.replay)), GoOnToHints()));
    }
    leave(one.doubted_hints, "differ from the file",
          fmt::format("Nothing proves either side. {}. If you know the file to be right, run "
                      "\"{} --hints --allow-stale --apply\".",
                      kMoreEvidence, RepairInvocation(inputs_.data)));
    if (one.by_hints == 0 || verdicts_.is_blocked) return;
    std::vector<std::string> tables;
    for (const AffectedRelation& table : verdicts_.rows.by_hints) {
      if (tables.size() < RowSample::kShown) tables.push_back(table.table.Text());
    }
    plan_.doubts.push_back(
        {file,
         fmt::format("only hint bits show that {} of {:?} committed, for rows of {}{}",
                     Counted(one.by_hints, "XID"), file, fmt::join(tables, ", "),
                     tables.size() < verdicts_.rows.by_hints.size() ? " and more" : ""),
         fmt::format("They are right, unless a server has run on a file that was made up of 0x55. "
                     "If one has: {}.",
                     kMoreEvidence)});
  }

  void PlanHints(const std::vector<HintedRelation>& relations) {
    for (const HintedRelation& one : relations) {
      if (one.is_edited) plan_.tables.push_back(one);
      if (one.held.rows == 0) continue;
      plan_.leftovers.push_back(
          {one.table.file,
           fmt::format("{} of {} must stay as the server saw {}, such as {} ({})",
                       Counted(one.held.rows, "row"), one.table.Text(),
                       one.held.rows == 1 ? "it" : "them", one.held.Text(),
                       ReasonsText(one.held_for)),
           "The repair makes that final, and first writes out the rows that cannot come back. "
           "A transaction of which the server saw other rows rightly is then not whole. Merge them "
           "by hand, or restore the table from a backup."});
    }
    for (const Unseen& one : verdicts_.coverage.unseen) {
      if (one.cause != Unseen::kUncheckedTable || relations.empty()) continue;
      plan_.leftovers.push_back(
          {one.file, one.message,
           "Its rows may have been misjudged too. Compare it with a backup."});
    }
  }

  const PlanInputs& inputs_;
  const Verdicts& verdicts_ = inputs_.verdicts;
  const PostgresVersion version_ = inputs_.data.version;
  RepairPlan plan_;
};

}  // namespace

bool RepairPlan::IsCertain() const {
  const auto is_certain = [](const SegmentVerdict& step) {
    return step.restoration.freshness == Freshness::kCertain;
  };
  return !steps.empty() && leftovers.empty() && earlier == Earlier::kNone &&
         std::ranges::all_of(steps, is_certain);
}

Replay ReplayOf(const Bounds& bounds) {
  return bounds.is_backup                         ? Replay::kOfABackup
         : bounds.start.may_stop_early            ? Replay::kOfAStandby
         : bounds.shut_down || bounds.server_runs ? Replay::kNone
                                                  : Replay::kOfACrash;
}

RepairPlan PlanRepair(const PlanInputs& inputs) { return Planner(inputs).Run(); }

std::vector<Leftover> ForeignAmong(const std::set<std::string>& paths, const LinkTest& links) {
  std::vector<Leftover> foreign;
  for (const std::string& path : paths) {
    const std::string sign = links ? links(path) : "";
    if (sign.empty()) continue;
    foreign.push_back({path, fmt::format("{:?} may be another cluster's: {}", path, sign),
                       "If this is a copy, give it files of its own, and point its links at them. "
                       "If they are its own already, add --own-links."});
  }
  return foreign;
}

}  // namespace clogfs
