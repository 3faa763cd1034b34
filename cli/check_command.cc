#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "cli/audit_output.h"
#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "cli/prometheus.h"
#include "cli/terminal_text.h"
#include "clogengine/audit/cluster/links.h"
#include "clogengine/audit/judge/judge.h"
#include "clogengine/audit/judge/start_rules.h"
#include "fusefs/client/cluster_view.h"
#include "iosched/linux_disk.h"
#include "rig/process.h"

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

struct CheckResult {
  Json json;
  std::string text;
  ExitCode code = ExitCode::kDone;
};

// The hint of the gravest finding.
std::string NextStep(const Json& reports) {
  for (const char* severity : {"error", "warning"}) {
    for (const Json& report : reports) {
      for (const Json& finding : report.value("findings", Json::array())) {
        if (finding.at("severity") == severity) return finding.at("hint");
      }
      if (report.contains("error"))
        return report.at(report.at("hint").get<std::string>().empty() ? "detail" : "hint");
    }
  }
  return "Nothing needs doing.";
}

std::string SummaryOf(const Json& reports) {
  uint64_t errors = 0;
  uint64_t warnings = 0;
  for (const Json& report : reports) {
    errors += report.value("errors", 1);
    warnings += report.value("warnings", 0);
  }
  return fmt::format("\nSummary: {} and {} in {}.\nNext: {}\n", Counted(errors, "error"),
                     Counted(warnings, "warning"), Counted(reports.size(), "cluster"),
                     NextStep(reports));
}

class CheckCommand final : public Command {
 public:
  Description Describe() override {
    return {"check", "Look for damage, and change nothing; exits with 1 if there is any",
            "  clogfs check -D /var/lib/postgresql/15/main\n"
            "  clogfs check -D /backups/monday --deep --from /backups/wal\n"
            "  clogfs check --all --format prometheus\n"
            "  clogfs check -D /backups/monday --format json | jq '.findings[].file'"};
  }

  void AddOptions(CLI::App& app) override {
    CLI::Option* data = app.add_option("-D,--pgdata", paths_,
                                       "The data directory; may be repeated (default: PGDATA)")
                            ->type_name("DIR")
                            ->allow_extra_args(false);
    app.add_flag("--all", all_, "Check every cluster that is found on this host")->excludes(data);
    app.add_flag("--deep", deep_, "Also hold the files against the WAL, all rows and any --from");
    sources_.AddTo(app);
    AddChoice(app, "--format", format_, {"text", "json", "prometheus"}, "The form of the output",
              "FORMAT");
  }

  ExitCode Run(Console console) override {
    if (sources_.Given() && !deep_) {
      throw Problem("--from and --restore-command need --deep", "", "Add --deep.",
                    Problem::Kind::kUsage);
    }
    const bool is_list = all_ || paths_.size() > 1;
    if (is_list && sources_.Given()) {
      throw Problem("--from and --restore-command are for one cluster", "", "Check each by itself.",
                    Problem::Kind::kUsage);
    }
    std::vector<CheckResult> all;
    if (!is_list && format_ != "prometheus") {
      all.push_back(Check(DataDirectoryOption(paths_).Find(), console));
    } else {
      for (const std::string& path : Clusters()) all.push_back(CheckApart(path, console));
    }
    Print(all, is_list, console);
    // Damage that was found says more than a check that could not be made.
    return std::ranges::count(all, ExitCode::kFailed, &CheckResult::code) > 0
               ? ExitCode::kFailed
               : std::ranges::max(all, {}, &CheckResult::code).code;
  }

 private:
  std::vector<std::string> Clusters() const {
    std::vector<std::string> clusters;
    for (const std::string& path : all_             ? ClustersOfThisHost()
                                   : paths_.empty() ? std::vector{DataDirectoryOption().Find().path}
                                                    : paths_) {
      std::error_code out_of_reach;
      const std::string real = std::filesystem::weakly_canonical(path, out_of_reach);
      if (std::ranges::count(clusters, real) == 0) clusters.push_back(real.empty() ? path : real);
    }
    if (!clusters.empty()) return clusters;
    throw Problem("found no cluster on this host", "", "Run it as root, or name each with -D.",
                  Problem::Kind::kNoDataDirectory);
  }

  // In a process of its own, since a check becomes the cluster's owner for good.
  CheckResult CheckApart(const std::string& path, Console console) const {
    const std::unique_ptr<File> result = LinuxFileFrom(NewMemoryFile("check"), "a report");
    const auto failure = [&](const Problem& problem) {
      return CheckResult{{{"data_directory", path},
                          {"error", problem.what()},
                          {"detail", problem.detail()},
                          {"hint", problem.hint()}},
                         "",
                         ExitCodeFor(problem)};
    };
    rig::Process([&] {
      CheckResult checked;
      try {
        checked = Check(FindDataDirectory(path), console);
      } catch (const std::exception& error) {
        console.err << Problem::From(error).Report("clogfs") << std::flush;
        checked = failure(Problem::From(error));
      }
      Bytes packed;
      Json::to_msgpack(Json::array({checked.json, checked.text, checked.code}), packed);
      result->Write(0, packed);
    }).Wait();
    const Json packed = Json::from_msgpack(ReadWhole(*result), true, false);
    return packed.is_array() ? CheckResult{packed[0], packed[1], packed[2]}
                             : failure(Problem("the check was killed"));
  }

  void Print(const std::vector<CheckResult>& all, bool is_list, Console console) const {
    Json reports = Json::array();
    std::string text;
    for (const CheckResult& one : all) {
      reports.push_back(one.json);
      text += (text.empty() || one.text.empty() ? "" : "\n") + one.text;
    }
    if (isatty(STDOUT_FILENO) != 0) text += SummaryOf(reports);
    console.out << (format_ == "text" ? ForStandardOutput(text)
                    : format_ == "json"
                        ? JsonText(is_list ? reports : reports[0], 2) + "\n"
                        : PrometheusTextOfChecks(reports, std::chrono::system_clock::now()));
    console.Flush();
  }

  CheckResult Check(DataDirectory data, Console console) const {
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
      text += fmt::format("{}: {}.{}{}\n", proves ? "compared with" : "not used",
                          SourceText(source), source.remark.empty() ? "" : " ", source.remark);
    }
    text += ReportText(judge->view(), report);
    if (may_start) text += "No row needs the damaged pages, so clogfs lets a server start.\n";
    text += AddCoverage(json, report.coverage, data.version);
    return {json, text, report.Count(Severity::kError) == 0 ? ExitCode::kDone : ExitCode::kFailed};
  }

  std::vector<std::string> paths_;
  bool all_ = false;
  bool deep_ = false;
  SourceFlags sources_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace clogfs
