#include "cli/repair_account.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace clogfs {
namespace {

using Trust = EvidenceSource::Trust;

constexpr size_t kMostTablesShown = 20;
constexpr const char* kAfterHints =
    "The repair writes an SQL file to REINDEX these tables, since their indexes may "
    "have dropped the rows. No repair reaches a standby, so make each standby anew, and take a "
    "new backup.";

const Finding* FindingOn(const Verdicts& verdicts, const std::string& file, FindingKind kind) {
  const auto found = std::ranges::find_if(
      verdicts.findings, [&](const Finding& one) { return one.kind == kind && one.file == file; });
  return found != verdicts.findings.end() ? &*found : nullptr;
}

void AddRestore(RepairAccount& account, const SegmentVerdict& step, const Judge& judge) {
  const PostgresVersion version = judge.view().data.version;
  const std::string file = PathOf(step.segment, version);
  const Restoration& from = step.restoration;
  const bool certain = from.freshness == Freshness::kCertain;
  const bool stale = from.freshness == Freshness::kStale;
  // The other evidence has settled all that rows need, and the copy may lack.
  const bool is_completed =
      (from.pages & ~step.rewritten).none() && step.tally.needed + step.on_trust == 0;
  const Finding* dispute = FindingOn(judge.verdicts(), file, FindingKind::kDisputed);
  account.AddStep(
      "restore", file,
      fmt::format("{} from \"{}\", which {}", PagesText(step.segment, from.pages, version),
                  fmt::join(from.sources, "\" and \""),
                  certain ? "has the copy's checksums"
                  : stale ? "is out of date"
                          : "may be out of date"),
      {{"page_numbers", Numbers(from.pages)},
       {"sources", from.sources},
       {"freshness", certain ? "certain"
                     : stale ? "stale"
                             : "unproven"}},
      dispute != nullptr ? dispute->message + ". " + dispute->hint
      : certain || is_completed
          ? ""
          : "A transaction that committed after the source was saved would count as aborted. "
            "Copy the data directory before starting the server.");
}

// As JSON and as text.
std::pair<Json, std::string> TallyOf(const Tally& tally, const Verdicts& verdicts) {
  uint64_t proven = 0;
  uint64_t unproven = 0;
  for (const auto& [source, entries] : tally.by_source)
    (verdicts.sources.at(source).trust == Trust::kProves ? proven : unproven) += entries;
  std::string text = fmt::format("{} proven", proven);
  if (unproven > 0) text += fmt::format(", {} unproven", unproven);
  if (tally.kept > 0) text += fmt::format(", {} kept as they are", tally.kept);
  text += fmt::format(", {} unknown", tally.unknown);
  if (tally.needed > 0)
    text += fmt::format(", of which rows {}need {}", verdicts.coverage.HasAllRows() ? "" : "may ",
                        tally.needed);
  if (tally.needed == 0 && tally.unknown > 0) text += ", which no row needs";
  return {{{"proven", proven},
           {"unproven", unproven},
           {"kept", tally.kept},
           {"unknown", tally.unknown},
           {"needed", tally.needed},
           {"leads", tally.leads}},
          text};
}

void AddRebuild(RepairAccount& account, const SegmentVerdict& step, const Judge& judge) {
  const Verdicts& verdicts = judge.verdicts();
  const std::string file = PathOf(step.segment, judge.view().data.version);
  std::vector<std::string> sources;
  for (const auto& [source, entries] : step.tally.by_source)
    sources.push_back(verdicts.sources.at(source).name);
  const auto [entries, text] = TallyOf(step.tally, verdicts);
  const std::string_view freshness = step.tally.needed > 0     ? "assumed"
                                     : entries["unproven"] > 0 ? "unproven"
                                                               : "proven";
  const PageSet pages =
      (step.rebuilt & step.rewritten).any() ? step.rebuilt & step.rewritten : step.rebuilt;
  account.AddStep(
      "rebuild", file, PagesText(step.segment, pages, judge.view().data.version) + ": " + text,
      {{"page_numbers", Numbers(pages)},
       {"sources", sources},
       {"freshness", freshness},
       {"entries", entries}},
      freshness != "proven"
          ? "Some of this may be wrong, and the server will make it permanent. Copy the data "
            "directory before starting it. If one has already run on a wrong file, any table that "
            "it read may be wrong too."
          : "");
}

void AddSources(RepairAccount& account, const Verdicts& verdicts, bool allows_stale) {
  Tally tally = verdicts.tally;
  const bool rebuilds = !tally.by_source.empty() || tally.kept + tally.unknown > 0;
  const auto [entries_json, entries_text] = TallyOf(tally, verdicts);
  for (size_t id = 0; id < verdicts.sources.size(); ++id) {
    EvidenceSource source = verdicts.sources[id];
    const bool is_wal = source.kind == EvidenceSource::Kind::kWal;
    const uint64_t entries = tally.by_source[id] + tally.withheld[id];
    if (source.trust == Trust::kUnused && is_wal) continue;
    if (source.trust == Trust::kProves && is_wal && tally.unknown == 0) source.remark.clear();
    if (source.trust == Trust::kUnproven && !allows_stale)
      source.remark += " Only --allow-stale uses it.";
    account.json["evidence"].emplace_back(SourceJson(source))["entries"] = entries;
    if (!rebuilds && (source.trust == Trust::kProves || is_wal)) continue;
    const std::string what = source.trust == Trust::kUnused ? "not used"
                             : source.trust == Trust::kProves
                                 ? Counted(entries, "entry") + " proven"
                             : entries == 0 ? "unproven"
                                            : "unproven, with " + Counted(entries, "entry");
    account.preamble += fmt::format("evidence: {}: {}.{}{}\n", SourceText(source), what,
                                    source.remark.empty() ? "" : " ", source.remark);
  }
  account.json["entries"] = entries_json;
  if (rebuilds) account.preamble += fmt::format("entries: {}.\n", entries_text);
  if (tally.leads == 0) return;
  account.preamble += fmt::format(
      "lead: rows are hinted as aborted for {}. That proves nothing, since a server that reads "
      "zeros sets the same hint.\n",
      Counted(tally.leads, "unknown XID"));
}

void AddDisagreements(RepairAccount& account, const Verdicts& verdicts, PostgresVersion version) {
  for (const Disagreement& one : verdicts.disagreements) {
    const std::string file = PathOf(one.segment, version);
    const auto side = [&](Basis basis) {
      return basis == kAsInTheFile ? EvidenceSource{file} : verdicts.sources.at(basis);
    };
    const std::string message =
        fmt::format("{} and {} disagree about {} of \"{}\", such as {} {}",
                    SourceText(side(one.overruled)), SourceText(side(one.by)),
                    Counted(one.entries, "entry"), file, EntryNoun(one.segment.slru), one.first);
    account.json["disagreements"].push_back({{"file", file},
                                             {"source", side(one.overruled).name},
                                             {"other", side(one.by).name},
                                             {"entries", one.entries},
                                             {"first", one.first},
                                             {"message", message}});
    account.preamble += "conflict: " + message + "\n";
  }
}

void AddTables(RepairAccount& account, const Verdicts& verdicts, const DataDirectory& data) {
  const std::vector<AffectedRelation>& all = verdicts.rows.undecided;
  account.json["relations"] = RelationsJson(all, data.version);
  const bool assumes = !verdicts.is_blocked &&
                       (verdicts.tally.needed > 0 ||
                        std::ranges::any_of(verdicts.segments, [](const SegmentVerdict& one) {
                          return one.on_trust > 0;
                        }));
  for (AffectedRelation told : std::span(all).first(std::min(all.size(), kMostTablesShown))) {
    if (verdicts.is_blocked) told.damaged = {};  // More evidence may yet save those rows.
    const bool is_assumed = assumes && told.damaged.rows < told.affected.rows;
    account.tables += RelationText(is_assumed ? "assumed for" : "depends on them", told, data);
  }
  if (all.size() > kMostTablesShown)
    account.tables += fmt::format("\"--format json\" lists {} more.\n",
                                  Counted(all.size() - kMostTablesShown, "table"));
}

void AddHintsStep(RepairAccount& account, const Table& table, uint64_t rows,
                  const std::string& message) {
  account.AddStep("hints", table.file, message,
                  {{"table", OrNull(table.name.Quoted())}, {"rows", rows}}, kAfterHints);
}

}  // namespace

void RepairAccount::AddStep(std::string_view action, const std::string& file,
                            const std::string& message, const Json& more, const std::string& hint) {
  Json& step = json["steps"].emplace_back(Json{{"action", action},
                                               {"file", file},
                                               {"page_numbers", Json::array()},
                                               {"sources", Json::array()},
                                               {"freshness", nullptr},
                                               {"message", message}});
  if (!more.is_null()) step.update(more);
  lines.Add(action, message, hint);
}

void RepairAccount::AddLeftovers(const std::vector<Leftover>& all, const char* key,
                                 const char* label) {
  for (const Leftover& left : all) {
    json[key].push_back({{"file", left.file}, {"message", left.message}, {"hint", left.hint}});
    const std::string lead = std::string(label) + " ";
    lines.Add(label, left.message.substr(left.message.starts_with(lead) ? lead.size() : 0),
              left.hint);
  }
}

void RepairAccount::AddVerified(const std::string& sentence) {
  if (sentence.empty()) return;
  json["verified"] =
      json["verified"].is_null() ? sentence : json["verified"].get<std::string>() + " " + sentence;
  verified += "verified: " + sentence + "\n";
}

void RepairAccount::AddRevival(const Revival& revival) {
  AddVerified(revival.verified);
  for (const auto& [action, file, message, hint] : revival.steps)
    AddStep(action, file, message, {}, hint);
  can_be_undone |= !revival.steps.empty();
  AddLeftovers(revival.leftovers);
  AddLeftovers(revival.doubts, "doubts", "cannot tell");
  if (!revival.next.empty()) next = revival.next;
}

void RepairAccount::AddLater(const Verdicts& verdicts, bool is_revived) {
  for (const Finding& one : verdicts.findings) {
    if (one.IsError() && (is_revived || (one.verdict && one.kind != FindingKind::kStale))) {
      AddLeftovers(
          {{one.file, one.message,
            is_revived ? one.hint : "That is judged, and mended if it can be, after this."}},
          "leftovers", "still wrong");
    }
  }
  if (is_revived) coverage = verdicts.coverage;
}

void RepairAccount::AddChoices(const std::vector<Choice>& all) {
  if (!all.empty()) choices = "A server has given wrong answers. The choices are:\n";
  for (const auto& [action, target, is_sound, commits_lost, message] : all) {
    json["choices"].push_back({{"action", action},
                               {"target", OrNull(target)},
                               {"sound", is_sound},
                               {"commits_lost", OrNull(commits_lost)},
                               {"message", message}});
    choices += "choice: " + message + "\n";
  }
}

void RepairAccount::AddRescue(Rescue& rescue, const std::set<std::string>& interrupted,
                              bool allows_stale) {
  const RepairPlan& plan = rescue.plan();
  Judge& judge = rescue.judge();
  const Verdicts& verdicts = judge.verdicts();
  for (const std::string& path : plan.directories)
    AddStep("create", path, fmt::format("the directory \"{}\"", path));
  for (const SegmentVerdict& step : plan.steps) {
    voids_state |= VoidsState(step);
    if (step.restoration.pages.any()) AddRestore(*this, step, judge);
    if (step.rebuilt.any()) AddRebuild(*this, step, judge);
  }
  std::set<std::string> unnamed = interrupted;
  for (const HintedRelation& one : plan.tables) {
    const std::string message =
        one.cleared.rows > 0
            ? fmt::format("clear the wrong hints of {} in {}", Counted(one.cleared.rows, "row"),
                          one.table.Text())
            : fmt::format("keep the held rows of {} as the server saw them", one.table.Text());
    AddHintsStep(*this, one.table, one.cleared.rows, message);
    unnamed.erase(one.table.file);
  }
  if (plan.tables.empty() && interrupted.empty() && rescue.TablesToReindex() > 0) {
    AddStep("hints", "base",
            fmt::format("no hint is wrong, but a server may have misjudged rows of {}",
                        Counted(rescue.TablesToReindex(), "table")),
            {}, kAfterHints);
  }
  for (const auto& [table, rows, file] : rescue.salvaged()) {
    AddStep("salvage", file,
            fmt::format("write {} of {} to {:?}", Counted(rows, "row"), table.Text(), file),
            {{"table", table.name.Quoted()}, {"rows", rows}},
            "COPY can load that. A value that is gone is NULL there.");
  }
  AddVerified(rescue.Verified());
  json["sql_file"] = OrNull(rescue.sql_file());
  if (plan.earlier == RepairPlan::Earlier::kFinished) {
    for (const Table& table : judge.evidence().tables().all()) {
      if (unnamed.contains(table.file))
        AddHintsStep(*this, table, 0,
                     "finish an interrupted repair of the hints in " + table.Text());
    }
    if (json["steps"].empty())
      AddStep("finish", "global", "the repair that was cut off has nothing more to write");
  }
  can_be_undone |=
      !plan.steps.empty() || !plan.tables.empty() || plan.earlier == RepairPlan::Earlier::kFinished;
  next = plan.next;
  next_does_all = plan.next_does_all;
  coverage = verdicts.coverage;
  json["skipped"] = SkippedJson(verdicts.coverage);
  if (verdicts.coverage.has_read_rows) AddSources(*this, verdicts, allows_stale);
  AddDisagreements(*this, verdicts, judge.view().data.version);
  AddTables(*this, verdicts, judge.view().data);
  AddLeftovers(plan.leftovers);
  AddLeftovers(plan.doubts, "doubts", "cannot tell");
}

}  // namespace clogfs
