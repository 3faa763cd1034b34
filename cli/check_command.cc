#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "cli/audit_output.h"
#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "clogengine/audit/judge/judge.h"
#include "clogengine/audit/judge/start_rules.h"
#include "fusefs/client/cluster_view.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kTimeForDoubts(60);

Json FindingJson(const Finding& finding, PostgresVersion version) {
  Json json = {{"severity", NameOf(SeverityOf(finding.kind))},
               {"kind", NameOf(finding.kind)},
               {"file", finding.file},
               {"last_file", finding.file},
               {"page_numbers", Json::array()},
               {"entry", nullptr},
               {"first", nullptr},
               {"last", nullptr},
               {"message", finding.message},
               {"hint", finding.hint}};
  if (!finding.verdict) return json;
  const Verdict& verdict = *finding.verdict;
  const EntryRange range = verdict.Entries();
  if (verdict.run_end) json["last_file"] = PathOf(verdict.run_end->segment, version);
  json["page_numbers"] = Numbers(verdict.pages);
  json["entry"] = EntryNoun(verdict.segment.slru);
  json["first"] = range.first;
  json["last"] = range.last;
  return json;
}

Json ReportJson(const ClusterView& view, const Verdicts& report) {
  Json findings = Json::array();
  for (const Finding& finding : report.findings) {
    findings.push_back(FindingJson(finding, view.data.version));
  }
  const Coverage& coverage = report.coverage;
  const bool verified = coverage.why_unverified.empty();
  return {{"ok", report.Count(Severity::kError) == 0},
          {"data_directory", view.data.path},
          {"postgres_version", view.data.version.Name()},
          {"mounted", view.mounted},
          {"server_running", view.server_runs},
          {"checksums_verified", verified},
          {"unverified_reason", OrNull(coverage.why_unverified)},
          {"segments", coverage.segments},
          {"pages", coverage.pages},
          {"pages_verified", coverage.pages_verified},
          {"errors", report.Count(Severity::kError)},
          {"warnings", report.Count(Severity::kWarning)},
          {"findings", findings},
          {"relations", RelationsJson(report.rows.affected, view.data.version)}};
}

std::string ReportText(const ClusterView& view, const Verdicts& report) {
  HintedLines lines;
  for (const Finding& finding : report.findings) {
    lines.Add(NameOf(SeverityOf(finding.kind)), finding.message, finding.hint);
  }
  std::string text = lines.Text();
  for (const AffectedRelation& one : report.rows.undecided)
    text += RelationText("in doubt", {one.table, one.affected}, view.data);
  return fmt::format("{}Found {} and {} in \"{}\".\n", text,
                     Counted(report.Count(Severity::kError), "error"),
                     Counted(report.Count(Severity::kWarning), "warning"), view.data.path);
}

void KeepVerdict(const ClusterView& view, const HarmlessPages& harmless, Console console) try {
  NoteHarmless(view, harmless);
} catch (const std::system_error& error) {
  console.err << "clogfs: warning: the next start must read the rows again: " << error.what()
              << "\n";
}

class CheckCommand final : public Command {
 public:
  Description Describe() override {
    return {"check", "Look for damage, and change nothing; exits with 1 if there is any",
            "  clogfs check -D /var/lib/postgresql/15/main\n"
            "  clogfs check -D /backups/monday --deep --from /backups/wal\n"
            "  clogfs check -D /backups/monday --format json | jq '.findings[].file'"};
  }

  void AddOptions(CLI::App& app) override {
    data_.AddTo(app);
    app.add_flag("--deep", deep_, "Also hold the files against the WAL, all rows and any --from");
    sources_.AddTo(app);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    if (sources_.Given() && !deep_) {
      throw Problem("--from and --restore-command need --deep", "", "Add --deep.",
                    Problem::Kind::kUsage);
    }
    const DataDirectory data = data_.Find();
    EvidenceOptions evidence{.sources = sources_.Read(data)};
    BecomeOwnerOfClusterOrBackup(data);
    if (!deep_) evidence.time = kTimeForDoubts;
    const std::unique_ptr<Judge> judge = [&] {
      ProgressLine progress(console);
      evidence.meter = MeterOn(progress);
      return JudgeUntilSure([&] { return ViewCluster(data); }, {evidence});
    }();
    const Verdicts& report = judge->verdicts();
    // The start gate may not have the time to read every row.
    const HarmlessPages harmless = PagesThatNoRowNeeds(report, judge->bounds());
    const bool may_start = !harmless.pages.empty() &&
                           ErrorsThatStopAStart(report.findings, judge->bounds(), harmless).empty();
    if (may_start) KeepVerdict(judge->view(), harmless, console);
    Json json = ReportJson(judge->view(), report);
    json["deep"] = deep_;
    json["evidence"] = Json::array();
    std::string text;
    for (const EvidenceSource& source : report.sources) {
      const bool proves = source.trust == EvidenceSource::Trust::kProves;
      if (!proves && source.kind == EvidenceSource::Kind::kWal) continue;
      json["evidence"].push_back(SourceJson(source));
      text += fmt::format("{}: {}.{}{}\n", proves ? "held against" : "not used", SourceText(source),
                          source.remark.empty() ? "" : " ", source.remark);
    }
    text += ReportText(judge->view(), report);
    if (may_start) text += "No row needs the damaged pages, so clogfs lets a server start.\n";
    format_.Print(console, json, text, report.coverage, data.version);
    return report.Count(Severity::kError) == 0 ? ExitCode::kDone : ExitCode::kFailed;
  }

 private:
  DataDirectoryOption data_;
  bool deep_ = false;
  SourceFlags sources_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace clogfs
