#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "clogengine/audit/repair/planner.h"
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
    app.add_option("--segment", segments_,
                   "Ask of this segment, such as pg_xact/0000; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
    app.add_option("--xid", xids_, "Ask of this transaction; may be repeated")
        ->type_name("XID")
        ->allow_extra_args(false);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    ImpactQuestion question;
    for (const std::string& xid : xids_) question.xids.push_back(ParseXid(xid));
    const DataDirectory data = data_.Find();
    for (const std::string& file : segments_) {
      question.segments.push_back(ParseSegmentPath(file, data.version));
    }
    BecomeOwnerOfClusterOrBackup(data);
    ClusterView view = ViewCluster(data);
    const CheckReport report = CheckWithProgress(view, console);
    const Impact impact = AssessImpact(view, report, question, ProgressLine(console).meter());

    Json relations = Json::array();
    std::string text = PassedOverText(impact.passed_over);
    uint64_t rows = 0;
    for (const AffectedRelation& relation : impact.relations) {
      relations.push_back(RelationJson(relation));
      text += RelationText("affected", relation, data.version);
      rows += relation.affected.rows;
    }
    std::vector<std::string> damaged;
    for (const SegmentId segment : impact.damaged_segments) {
      damaged.push_back(PathOf(segment, data.version));
    }
    format_.Print(console,
                  {{"data_directory", data.path},
                   {"damaged_files", damaged},
                   {"complete", impact.complete},
                   {"rows", rows},
                   {"relations", relations},
                   {"skipped", PassedOverJson(impact.passed_over)}},
                  text + Summary(view, impact, rows));
    return impact.meets_damage || !impact.complete ? ExitCode::kFailed : ExitCode::kDone;
  }

 private:
  std::string Summary(const ClusterView& view, const Impact& impact, uint64_t rows) const {
    const size_t asked = segments_.size() + xids_.size();
    std::string text =
        asked == 0 && rows == 0 && impact.damaged_segments.empty()
            ? "No damage was found, in the files or in the rows.\n"
            : fmt::format("{} in {} depend{} on {}.\n", Counted(rows, "row"),
                          Counted(impact.relations.size(), "table"), rows == 1 ? "s" : "",
                          asked == 0   ? "the damage"
                          : asked == 1 ? "it"
                                       : "them");
    if (!impact.complete) text += "Not all tables could be read, so there may be more.\n";
    if (view.control.state != ClusterState::kShutDown) {
      text += "The tables' files lack the changes since the last checkpoint.\n";
    }
    return text;
  }

  DataDirectoryOption data_;
  std::vector<std::string> segments_;
  std::vector<std::string> xids_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeImpactCommand() { return std::make_unique<ImpactCommand>(); }

}  // namespace clogfs
