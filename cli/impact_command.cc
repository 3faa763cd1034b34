#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/audit_output.h"
#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "clogengine/audit/judge/judge.h"
#include "clogengine/audit/report/impact.h"
#include "fusefs/client/cluster_view.h"

namespace clogfs {
namespace {

class ImpactCommand final : public Command {
 public:
  Description Describe() override {
    return {"impact", "Show the tables and rows that depend on damage, or on a segment or XID",
            "  clogfs impact -D /var/lib/postgresql/15/main\n"
            "  clogfs impact --segment pg_xact/0000\n"
            "  clogfs impact --xid 48213 --format json | jq '.relations[].name'"};
  }

  void AddOptions(CLI::App& app) override {
    data_.AddTo(app);
    question_.AddTo(app, "Ask of");
    sources_.AddTo(app);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    DataDirectory data = data_.Find();
    JudgeOptions options{.evidence = {.sources = sources_.Read(data)},
                         .asked = question_.Read(data.version)};
    BecomeOwnerOfClusterOrBackup(data);
    const std::unique_ptr<Judge> judge = [&] {
      ProgressLine progress(console);
      options.evidence.meter = MeterOn(progress);
      return JudgeUntilSure([&] { return ViewCluster(data); }, options);
    }();
    const Coverage& coverage = judge->verdicts().coverage;
    const Impact impact = ImpactOf(judge->verdicts(), options.asked);

    std::string text;
    uint64_t rows = 0;
    uint64_t vacuum_rows = 0;
    for (const AffectedRelation& relation : impact.relations) {
      text += RelationText("affected", relation, data);
      rows += relation.affected.rows;
      vacuum_rows += relation.vacuum_rows;
    }
    std::vector<std::string> damaged;
    for (const SegmentId segment : impact.damaged_segments)
      damaged.push_back(PathOf(segment, data.version));
    format_.Print(console,
                  {{"data_directory", data.path},
                   {"damaged_files", damaged},
                   {"complete", coverage.HasAllRows()},
                   {"rows", rows},
                   {"vacuum_rows", vacuum_rows},
                   {"relations", RelationsJson(impact.relations, data.version)},
                   {"skipped", SkippedJson(coverage)}},
                  text + Summary(*judge, impact, rows, vacuum_rows), coverage, data.version);
    return impact.fails ? ExitCode::kFailed : ExitCode::kDone;
  }

 private:
  std::string Summary(const Judge& judge, const Impact& impact, uint64_t rows,
                      uint64_t vacuum_rows) const {
    const size_t asked = question_.Count();
    const size_t errors = judge.verdicts().Count(Severity::kError);
    const size_t tables = std::ranges::count_if(
        impact.relations, [](const AffectedRelation& one) { return one.affected.rows > 0; });
    std::string text = asked + errors == 0
                           ? "No damage was found in what was checked.\n"
                           : fmt::format("{} in {} depend{} on {}.\n", Counted(rows, "row"),
                                         Counted(tables, "table"), rows == 1 ? "s" : "",
                                         asked == 0   ? "the damage"
                                         : asked == 1 ? "it"
                                                      : "them");
    if (vacuum_rows > 0)
      text += fmt::format("{} more can be read, and VACUUM would look them up.\n", vacuum_rows);
    if (!judge.verdicts().coverage.HasAllRows())
      text += "Not all tables could be read, so there may be more.\n";
    if (!judge.bounds().shut_down)
      text += "The tables' files lack the changes since the last checkpoint.\n";
    const size_t warnings = judge.verdicts().Count(Severity::kWarning);
    return errors + warnings == 0 ? text
                                  : text + fmt::format("\"clogfs check --deep\" lists {}.\n",
                                                       errors > 0 ? Counted(errors, "error")
                                                                  : Counted(warnings, "warning"));
  }

  DataDirectoryOption data_;
  QuestionFlags question_;
  SourceFlags sources_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeImpactCommand() { return std::make_unique<ImpactCommand>(); }

}  // namespace clogfs
