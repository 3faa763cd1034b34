#include "cli/repair_account.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/evidence_options.h"

namespace clogfs {
namespace {

constexpr size_t kMostTablesShown = 20;
constexpr const char* kAfterHints =
    "Start the server with no clients, and REINDEX each of these tables, since their indexes may "
    "have dropped the rows. Hints do not travel in the WAL, so make each standby anew, and take a "
    "new backup. Rows that the server has pruned or frozen meanwhile cannot be put right.";

std::string CautionFor(const RepairStep& step, const DataDirectory& data) {
  if (step.disputed.any()) {
    return fmt::format("The file differs from what was recorded, in {}. {}",
                       PagesText(step.disputed), ChoiceForDisputed(data));
  }
  if (step.freshness == Freshness::kCertain) return "";
  return "A transaction that committed after the source was saved would count as aborted. Copy the "
         "data directory before starting the server.";
}

void AddRestore(RepairAccount& account, const RepairStep& step, const DataDirectory& data) {
  const std::string file = PathOf(step.segment, data.version);
  const bool certain = step.freshness == Freshness::kCertain;
  const bool stale = step.freshness == Freshness::kStale;
  const EntryRange range = EntriesOf({FindingKind::kShort, step.segment, step.pages});
  const char* quality = certain ? "has the recorded checksums"
                        : stale ? "is out of date"
                                : "may be out of date";
  account.AddStep("restore", file,
                  fmt::format("{} of \"{}\" ({}) from \"{}\", which {}", PagesText(step.pages),
                              file, EntriesText(step.segment.slru, range),
                              fmt::join(step.sources, "\" and \""), quality),
                  {{"page_numbers", Numbers(step.pages)},
                   {"sources", step.sources},
                   {"freshness", certain ? "certain"
                                 : stale ? "stale"
                                         : "unproven"}},
                  CautionFor(step, data));
}

std::string EntriesCounted(uint64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "entry" : "entries");
}

uint64_t CountOf(const std::map<SourceId, uint64_t>& counts, size_t source) {
  const auto found = counts.find(static_cast<SourceId>(source));
  return found != counts.end() ? found->second : 0;
}

uint64_t UnprovenIn(const Tally& tally, const Evidence& evidence) {
  uint64_t unproven = 0;
  for (const auto& [source, entries] : tally.by_source) {
    if (evidence.sources()[source].standing != EvidenceSource::Standing::kProves)
      unproven += entries;
  }
  return unproven;
}

Json TallyJson(const Tally& tally, const Evidence& evidence) {
  const uint64_t unproven = UnprovenIn(tally, evidence);
  return {{"proven", tally.FromSources() - unproven},
          {"unproven", unproven},
          {"kept", tally.kept},
          {"unknown", tally.unknown},
          {"needed", tally.needed},
          {"leads", tally.leads}};
}

std::string TallyText(const Tally& tally, const Evidence& evidence) {
  const uint64_t unproven = UnprovenIn(tally, evidence);
  std::string text = fmt::format("{} proven", tally.FromSources() - unproven);
  if (unproven > 0) text += fmt::format(", {} unproven", unproven);
  if (tally.kept > 0) text += fmt::format(", {} kept as they are", tally.kept);
  text += fmt::format(", {} unknown", tally.unknown);
  if (tally.unknown + tally.needed == 0) return text;
  return text + (tally.needed == 0 ? ", which no row needs"
                                   : fmt::format(", of which rows need {}", tally.needed));
}

const char* CautionForRebuild(const CheckedSegment& one, bool is_uncertain) {
  if (is_uncertain) {
    return "Some of this may be wrong, and the server will make it permanent. Copy the data "
           "directory before starting it. If one has already run on a wrong file, any table that "
           "it read may be wrong too.";
  }
  if (one.segment.slru != Slru::kXact || (one.stale | one.contradicted).none()) return "";
  return "If a server has run on the wrong file, rows that it pruned or froze meanwhile stay "
         "wrong. Compare with a backup.";
}

void AddRebuild(RepairAccount& account, const CheckedSegment& one, const Evidence& evidence) {
  const std::string file = PathOf(one.segment, evidence.view().data.version);
  std::vector<std::string> sources;
  for (const auto& [source, entries] : one.tally.by_source) {
    sources.push_back(evidence.sources()[source].name);
  }
  const bool assumes = one.tally.needed > 0;
  const bool unproven = UnprovenIn(one.tally, evidence) > 0;
  const PageSet pages =
      (one.changed & one.rewritten).any() ? one.changed & one.rewritten : one.changed;
  const EntryRange range = EntriesOf({FindingKind::kShort, one.segment, pages});
  account.AddStep("rebuild", file,
                  fmt::format("{} of \"{}\" ({}): {}", PagesText(pages), file,
                              EntriesText(one.segment.slru, range), TallyText(one.tally, evidence)),
                  {{"page_numbers", Numbers(pages)},
                   {"sources", sources},
                   {"freshness", assumes    ? "assumed"
                                 : unproven ? "unproven"
                                            : "proven"},
                   {"entries", TallyJson(one.tally, evidence)}},
                  CautionForRebuild(one, assumes || unproven));
}

void AddSources(RepairAccount& account, Rescue& rescue) {
  const Evidence& evidence = rescue.evidence();
  const Tally& tally = rescue.tally();
  const bool rebuilds = tally.FromSources() + tally.kept + tally.unknown > 0;
  for (size_t id = 0; id < evidence.sources().size(); ++id) {
    EvidenceSource source = evidence.sources()[id];
    const bool proves = source.standing == EvidenceSource::Standing::kProves;
    const bool is_unused = source.standing == EvidenceSource::Standing::kUnused;
    const uint64_t entries = CountOf(tally.by_source, id) + CountOf(tally.withheld, id);
    if (is_unused && source.kind == EvidenceSource::Kind::kWal) continue;
    if (source.kind == EvidenceSource::Kind::kRows && entries == 0) source.remark.clear();
    if (source.kind == EvidenceSource::Kind::kWal && tally.unknown == 0 && proves)
      source.remark.clear();
    if (!proves && !is_unused && !evidence.uses_unproven())
      source.remark += " Only --allow-stale uses it.";
    account.findings["evidence"].push_back(SourceJson(source));
    account.findings["evidence"].back()["entries"] = entries;
    if (!rebuilds && (proves || source.kind != EvidenceSource::Kind::kBackup)) continue;
    const std::string what = is_unused      ? "not used"
                             : proves       ? EntriesCounted(entries) + " proven"
                             : entries == 0 ? "unproven"
                                            : "unproven, with " + EntriesCounted(entries);
    account.preamble += fmt::format("evidence: {}: {}.{}{}\n", SourceText(source), what,
                                    source.remark.empty() ? "" : " ", source.remark);
  }
  account.findings["entries"] = TallyJson(tally, evidence);
  if (rebuilds) account.preamble += fmt::format("entries: {}.\n", TallyText(tally, evidence));
  if (tally.leads == 0) return;
  account.preamble += fmt::format(
      "lead: rows are hinted as aborted for {}. That proves nothing, since a server that reads "
      "zeros sets the same hint.\n",
      Counted(tally.leads, "unknown XID"));
}

void AddDisagreements(RepairAccount& account, Rescue& rescue) {
  const Evidence& evidence = rescue.evidence();
  for (const Disagreement& one : rescue.cross_check().disagreements()) {
    const std::string file = PathOf(one.segment, evidence.view().data.version);
    const auto side = [&](Basis basis) {
      return basis == kAsInTheFile ? EvidenceSource{file} : evidence.sources().at(basis);
    };
    const std::string message =
        fmt::format("{} and {} disagree about {} of \"{}\", such as {} {}",
                    SourceText(side(one.overruled)), SourceText(side(one.by)),
                    EntriesCounted(one.entries), file, EntryNoun(one.segment.slru), one.first);
    account.findings["disagreements"].push_back({{"file", file},
                                                 {"source", side(one.overruled).name},
                                                 {"other", side(one.by).name},
                                                 {"entries", one.entries},
                                                 {"first", one.first},
                                                 {"message", message}});
    account.preamble += "conflict: " + message + "\n";
  }
}

void AddTables(RepairAccount& account, Rescue& rescue, PostgresVersion version) {
  size_t shown = 0;
  for (const AffectedRelation& relation : rescue.undecided()) {
    account.findings["relations"].push_back(RelationJson(relation));
    if (++shown > kMostTablesShown) continue;
    AffectedRelation told = relation;
    if (rescue.blocked()) told.damaged = {};  // More evidence may yet save those rows.
    const bool is_assumed = told.damaged.rows < told.affected.rows && !rescue.blocked();
    account.tables += RelationText(is_assumed ? "assumed for" : "depends on them", told, version);
  }
  if (shown <= kMostTablesShown) return;
  account.tables +=
      fmt::format("\"--format json\" lists {} more.\n", Counted(shown - kMostTablesShown, "table"));
}

void AddHintsStep(RepairAccount& account, const AffectedRelation& table,
                  const std::string& message) {
  account.AddStep("hints", table.file, message,
                  {{"table", table.name.name ? Json(table.name.Quoted()) : Json()},
                   {"rows", table.affected.rows}},
                  kAfterHints);
}

void AddHints(RepairAccount& account, const HintRepair& hints) {
  for (const HintedRelation& one : hints.relations()) {
    const uint64_t rows = one.cleared.affected.rows;
    if (!one.is_edited) continue;
    std::string message = rows > 0 ? fmt::format("clear the wrong hints of {} in {}",
                                                 Counted(rows, "row"), one.cleared.Text())
                                   : fmt::format("keep the held rows of {} as the server saw them",
                                                 one.cleared.Text());
    if (one.pruned > 0)
      message +=
          fmt::format(". It has {}, which cannot come back", Counted(one.pruned, "pruned row"));
    AddHintsStep(account, one.cleared, message);
  }
}

}  // namespace

void RepairAccount::AddStep(std::string_view action, const std::string& file,
                            const std::string& message, const Json& more, const std::string& hint) {
  steps.push_back({{"action", action},
                   {"file", file},
                   {"page_numbers", Json::array()},
                   {"sources", Json::array()},
                   {"freshness", nullptr},
                   {"message", message}});
  if (!more.is_null()) steps.back().update(more);
  lines.Add(action, message, hint);
}

void RepairAccount::AddLeftovers(const std::vector<Leftover>& all) {
  for (const Leftover& left : all) {
    leftovers.push_back({{"file", left.file}, {"message", left.message}, {"hint", left.hint}});
    lines.Add("cannot repair", left.message, left.hint);
  }
}

void RepairAccount::AddInterrupted(const std::set<std::string>& files, const ClusterView& view) {
  if (files.empty()) return;
  can_be_undone = true;
  for (const auto& [file, name] : NameRelations(view, files)) {
    const AffectedRelation table{file, name};
    if (std::ranges::any_of(steps, [&](const Json& step) { return step["file"] == table.file; }))
      continue;
    AddHintsStep(*this, table, "finish an interrupted repair of the hints in " + table.Text());
  }
}

void RepairAccount::AddPlan(const RepairPlan& plan, Rescue* rescue, const DataDirectory& data) {
  for (const std::string& path : plan.directories) {
    AddStep("create", path, fmt::format("the directory \"{}\"", path));
  }
  for (const RepairStep& step : plan.steps) {
    voids_state |= step.contradicts_copy;
    if (step.pages.any()) AddRestore(*this, step, data);
    if (!step.rebuilt || rescue == nullptr) continue;
    AddRebuild(*this,
               *std::ranges::lower_bound(rescue->cross_check().segments(), step.segment, {},
                                         &CheckedSegment::segment),
               rescue->evidence());
  }
  can_be_undone = !plan.steps.empty() || plan.edit_tables;
  if (rescue != nullptr) {
    findings["skipped"] = PassedOverJson(rescue->evidence().passed_over());
    preamble = PassedOverText(rescue->evidence().passed_over());
    AddSources(*this, *rescue);
    AddDisagreements(*this, *rescue);
    AddTables(*this, *rescue, data.version);
    if (rescue->hints() != nullptr) AddHints(*this, *rescue->hints());
  }
  AddLeftovers(plan.leftovers);
}

}  // namespace clogfs
