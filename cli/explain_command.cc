#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "cli/audit_output.h"
#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "clogengine/audit/report/explain.h"
#include "fusefs/client/cluster_view.h"

namespace clogfs {
namespace {

uint64_t ByteOf(Xid xid) { return xid / 4 % kSegmentBytes; }

Json AnswerJson(const ClusterView& view, const Explanation& answer) {
  const PageId page = PageHolding(Slru::kXact, answer.xid);
  return {{"xid", answer.xid},
          {"full_xid", OrNull(answer.full_xid)},
          {"status", NameOf(answer.status)},
          {"commit_time", OrNull(answer.commit_time)},
          {"file", PathOf(page.segment, view.data.version)},
          {"page", page.page},
          {"byte", ByteOf(answer.xid)},
          {"shift", answer.xid % 4 * 2},
          {"bits", OrNull(answer.bits)},
          {"may_lag", answer.may_lag},
          {"sources", answer.sources},
          {"notes", answer.notes}};
}

std::string AnswerText(const ClusterView& view, const Explanation& answer) {
  std::string text;
  const auto row = [&](const char* label, std::string_view value) {
    text += fmt::format("{:<13}{}\n", label, value);
  };
  const PageId page = PageHolding(Slru::kXact, answer.xid);
  const uint64_t full_xid = answer.full_xid.value_or(answer.xid);
  row("XID", full_xid == answer.xid ? std::to_string(answer.xid)
                                    : fmt::format("{} (in epoch {}, which makes {})", answer.xid,
                                                  full_xid >> 32, full_xid));
  row("status", NameOf(answer.status));
  if (!answer.sources.empty()) row("source", fmt::format("{}", fmt::join(answer.sources, ", ")));
  if (answer.commit_time) row("commit time", *answer.commit_time);
  row("file", PathOf(page.segment, view.data.version));
  row("place", fmt::format("page {}; byte {} of the file, bits {} and {}", page.page,
                           ByteOf(answer.xid), answer.xid % 4 * 2, answer.xid % 4 * 2 + 1));
  if (answer.bits) {
    // Zeros mean different things at different times, which the status has said.
    const std::string_view meaning =
        answer.bits == 0U ? "no outcome" : NameOf(static_cast<XactStatus>(*answer.bits));
    row("bits", fmt::format("{:02b} ({})", *answer.bits, meaning));
  }
  for (const std::string& note : answer.notes) row("note", note);
  return text;
}

Json MultixactJson(const ClusterView& view, Entry multixact, const MultixactExplanation& answer) {
  const PageId page = PageHolding(OffsetsSlru(view.data.version), multixact);
  Json members = Json::array();
  for (const MultixactExplanation::Member& member : answer.members) {
    members.push_back({{"xid", member.transaction.xid},
                       {"mode", member.mode},
                       {"status", NameOf(member.transaction.status)}});
  }
  return {{"multixact", multixact},
          {"status", answer.status},
          {"file", PathOf(page.segment, view.data.version)},
          {"page", page.page},
          {"byte", ByteOfOffset(page.segment.slru, multixact)},
          {"offset", OrNull(answer.offset)},
          {"members", members},
          {"sources", answer.sources},
          {"notes", answer.notes}};
}

std::string MultixactText(const ClusterView& view, Entry multixact,
                          const MultixactExplanation& answer) {
  const PageId page = PageHolding(OffsetsSlru(view.data.version), multixact);
  std::string text;
  const auto row = [&](const char* label, std::string_view value) {
    text += fmt::format("{:<13}{}\n", label, value);
  };
  row("multixact", std::to_string(multixact));
  row("status", answer.status);
  if (!answer.sources.empty()) row("source", fmt::format("{}", fmt::join(answer.sources, ", ")));
  row("file", PathOf(page.segment, view.data.version));
  row("place", fmt::format("page {}; byte {} of the file", page.page,
                           ByteOfOffset(page.segment.slru, multixact)));
  if (answer.offset) {
    row("offset",
        fmt::format("{}, in {}", *answer.offset,
                    PathOf(PageHolding(MembersSlru(view.data.version), *answer.offset).segment,
                           view.data.version)));
  }
  for (const MultixactExplanation::Member& member : answer.members) {
    row("member", fmt::format("XID {}, {}, {}", member.transaction.xid, member.mode,
                              NameOf(member.transaction.status)));
  }
  for (const std::string& note : answer.notes) row("note", note);
  return text;
}

class ExplainCommand final : public Command {
 public:
  Description Describe() override {
    return {"explain", "Show a transaction's status, time and place, or a multixact's members",
            "  clogfs explain 48213 -D /var/lib/postgresql/15/main\n"
            "  clogfs explain --multixact 1207 -D /var/lib/postgresql/15/main\n"
            "  clogfs explain 4295015509 --format json | jq -r .status"};
  }

  void AddOptions(CLI::App& app) override {
    app.add_option("xid", xid_, "32 bits, as in xmin, or 64, as txid_current() prints it")
        ->type_name("XID");
    app.add_option("--multixact", multixact_, "Instead, explain this multixact")->type_name("ID");
    data_.AddTo(app);
    sources_.AddTo(app);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    if (xid_.has_value() == multixact_.has_value()) {
      throw Problem(xid_ ? "an XID and --multixact do not go together" : "xid is required", "",
                    "Try \"clogfs explain --help\".", Problem::Kind::kUsage);
    }
    const GivenXid xid = xid_ ? ParseXid(*xid_) : GivenXid();
    const Entry multixact = multixact_ ? ParseMultixact(*multixact_) : 0;
    DataDirectory data = data_.Find();
    const SourceOptions sources = sources_.Read(data);
    BecomeOwnerOfClusterOrBackup(data);
    std::optional<ProgressLine> progress(console);
    Judge judge(ViewCluster(data), {.evidence = {.sources = sources, .meter = MeterOn(*progress)}});
    const auto complete = [&](auto answer) {
      progress.reset();
      for (const Unseen& one : judge.verdicts().coverage.unseen) {
        answer.notes.push_back("Not checked: " + one.message + ".");
        answer.damaged |= one.cause == Unseen::kFailedSource;
      }
      return answer;
    };
    if (multixact_) {
      const MultixactExplanation answer = complete(ExplainMultixact(judge, multixact));
      format_.Print(console, MultixactJson(judge.view(), multixact, answer),
                    MultixactText(judge.view(), multixact, answer));
      return answer.damaged ? ExitCode::kFailed : ExitCode::kDone;
    }
    const Explanation answer = complete(Explain(judge, xid));
    format_.Print(console, AnswerJson(judge.view(), answer), AnswerText(judge.view(), answer));
    return answer.damaged ? ExitCode::kFailed : ExitCode::kDone;
  }

 private:
  std::optional<std::string> xid_;
  std::optional<std::string> multixact_;
  SourceFlags sources_;
  DataDirectoryOption data_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace clogfs
