#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "clogengine/audit/deep_check.h"
#include "fusefs/client/cluster_view.h"

namespace clogfs {
namespace {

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
  const EntryRange range = EntriesOf(verdict);
  if (verdict.run_end) json["last_file"] = PathOf(verdict.run_end->segment, version);
  json["page_numbers"] = Numbers(verdict.pages);
  json["entry"] = EntryNoun(verdict.segment.slru);
  json["first"] = range.first;
  json["last"] = range.last;
  return json;
}

Json ReportJson(const ClusterView& view, const CheckReport& report) {
  Json findings = Json::array();
  for (const Finding& finding : report.findings) {
    findings.push_back(FindingJson(finding, view.data.version));
  }
  const bool verified = report.why_unverified.empty();
  return {{"ok", report.Count(Severity::kError) == 0},
          {"data_directory", view.data.path},
          {"postgres_version", view.data.version.Name()},
          {"mounted", view.mounted},
          {"server_running", view.server_runs},
          {"checksums_verified", verified},
          {"unverified_reason", verified ? Json() : Json(report.why_unverified)},
          {"segments", report.segments},
          {"pages", report.pages},
          {"pages_verified", report.pages_verified},
          {"errors", report.Count(Severity::kError)},
          {"warnings", report.Count(Severity::kWarning)},
          {"findings", findings}};
}

std::string ReportText(const ClusterView& view, const CheckReport& report) {
  HintedLines lines;
  for (const Finding& finding : report.findings) {
    lines.Add(NameOf(SeverityOf(finding.kind)), finding.message, finding.hint);
  }
  const std::string checksums =
      report.why_unverified.empty()
          ? fmt::format("Checksums were compared for {} of {}.", report.pages_verified,
                        Counted(report.pages, "page"))
          : fmt::format("Checksums were not compared: {}.", report.why_unverified);
  return fmt::format("{}Checked {} in \"{}\": {}, {}.\n{}\n", lines.Text(),
                     Counted(report.segments, "segment"), view.data.path,
                     Counted(report.Count(Severity::kError), "error"),
                     Counted(report.Count(Severity::kWarning), "warning"), checksums);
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
    evidence_.AddTo(app);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    if (evidence_.Given() && !deep_) {
      throw Problem("--from and --restore-command need --deep", "", "Add --deep.",
                    Problem::Kind::kUsage);
    }
    const DataDirectory data = data_.Find();
    const OutsideWishes outside = evidence_.Read(data);
    BecomeOwnerOfClusterOrBackup(data);
    ClusterView view = ViewCluster(data);
    CheckReport report = CheckWithProgress(view, console);
    std::vector<EvidenceSource> sources;
    if (deep_) sources = CheckDeeply(view, outside, ProgressLine(console).meter(), report);
    Json json = ReportJson(view, report);
    json["deep"] = deep_;
    json["evidence"] = Json::array();
    std::string text;
    for (EvidenceSource& source : sources) {
      const bool proves = source.standing == EvidenceSource::Standing::kProves;
      if (!proves && source.kind == EvidenceSource::Kind::kWal) continue;
      if (source.kind == EvidenceSource::Kind::kRows) source.remark.clear();
      json["evidence"].push_back(SourceJson(source));
      text += fmt::format("{}: {}.{}{}\n", proves ? "held against" : "not used", SourceText(source),
                          source.remark.empty() ? "" : " ", source.remark);
    }
    format_.Print(console, json, text + ReportText(view, report));
    return report.Count(Severity::kError) == 0 ? ExitCode::kDone : ExitCode::kFailed;
  }

 private:
  DataDirectoryOption data_;
  bool deep_ = false;
  EvidenceOptions evidence_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace clogfs
