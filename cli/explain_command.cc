#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "cli/data_directory_option.h"
#include "cli/evidence_options.h"
#include "cli/program.h"
#include "clogengine/audit/explain_wal.h"
#include "fusefs/client/cluster_view.h"

namespace clogfs {
namespace {

Json AnswerJson(const ClusterView& view, const Explanation& answer) {
  return {{"xid", answer.xid},
          {"full_xid", OrNull(answer.full_xid)},
          {"status", NameOf(answer.status)},
          {"commit_time", OrNull(answer.commit_time)},
          {"file", PathOf(answer.page.segment, view.data.version)},
          {"page", answer.page.page},
          {"byte", answer.byte},
          {"shift", answer.shift},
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
  const uint64_t full_xid = answer.full_xid.value_or(answer.xid);
  row("XID", full_xid == answer.xid ? std::to_string(answer.xid)
                                    : fmt::format("{} (in epoch {}, which makes {})", answer.xid,
                                                  full_xid >> 32, full_xid));
  row("status", NameOf(answer.status));
  if (!answer.sources.empty()) row("source", fmt::format("{}", fmt::join(answer.sources, ", ")));
  if (answer.commit_time) row("commit time", *answer.commit_time);
  row("file", PathOf(answer.page.segment, view.data.version));
  row("place", fmt::format("page {}; byte {} of the file, bits {} and {}", answer.page.page,
                           answer.byte, answer.shift, answer.shift + 1));
  if (answer.bits) {
    // Zeros mean different things at different times, which the status has said.
    const std::string_view meaning =
        answer.bits == 0U ? "no outcome" : NameOf(static_cast<XactStatus>(*answer.bits));
    row("bits", fmt::format("{:02b} ({})", *answer.bits, meaning));
  }
  for (const std::string& note : answer.notes) row("note", note);
  return text;
}

Json MultixactJson(const ClusterView& view, const MultixactExplanation& answer) {
  Json members = Json::array();
  for (const MultixactMember& member : answer.members) {
    members.push_back({{"xid", member.transaction.xid},
                       {"mode", member.mode},
                       {"status", NameOf(member.transaction.status)}});
  }
  return {{"multixact", answer.multixact},
          {"status", answer.status},
          {"file", PathOf(answer.page.segment, view.data.version)},
          {"page", answer.page.page},
          {"byte", ByteOfOffset(answer.page.segment.slru, answer.multixact)},
          {"offset", OrNull(answer.offset)},
          {"members", members},
          {"sources", answer.sources},
          {"notes", answer.notes}};
}

std::string MultixactText(const ClusterView& view, const MultixactExplanation& answer) {
  std::string text;
  const auto row = [&](const char* label, std::string_view value) {
    text += fmt::format("{:<13}{}\n", label, value);
  };
  row("multixact", std::to_string(answer.multixact));
  row("status", answer.status);
  if (!answer.sources.empty()) row("source", fmt::format("{}", fmt::join(answer.sources, ", ")));
  row("file", PathOf(answer.page.segment, view.data.version));
  row("place", fmt::format("page {}; byte {} of the file", answer.page.page,
                           ByteOfOffset(answer.page.segment.slru, answer.multixact)));
  if (answer.offset) {
    row("offset",
        fmt::format("{}, in {}", *answer.offset,
                    PathOf(PageHolding(MembersSlru(view.data.version), *answer.offset).segment,
                           view.data.version)));
  }
  for (const MultixactMember& member : answer.members) {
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
    evidence_.AddTo(app);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    if (xid_.has_value() == multixact_.has_value()) {
      throw Problem(xid_ ? "an XID and --multixact do not go together" : "xid is required", "",
                    "Try \"clogfs explain --help\".", Problem::Kind::kUsage);
    }
    const GivenXid xid = xid_ ? ParseXid(*xid_) : GivenXid();
    const Entry multixact = multixact_ ? ParseMultixact(*multixact_) : 0;
    const DataDirectory data = data_.Find();
    const OutsideWishes outside = evidence_.Read(data);
    BecomeOwnerOfClusterOrBackup(data);
    const ClusterView view = ViewCluster(data);
    if (multixact_) {
      const MultixactExplanation answer = ExplainMultixact(
          view, RocksDbOpener(data.path), outside, ProgressLine(console).meter(), multixact);
      format_.Print(console, MultixactJson(view, answer), MultixactText(view, answer));
      return answer.damaged ? ExitCode::kFailed : ExitCode::kDone;
    }
    Explanation answer = Explain(view, RocksDbOpener(data.path), xid);
    ConsultWal(view, outside, ProgressLine(console).meter(), answer);
    format_.Print(console, AnswerJson(view, answer), AnswerText(view, answer));
    return answer.damaged ? ExitCode::kFailed : ExitCode::kDone;
  }

 private:
  std::optional<std::string> xid_;
  std::optional<std::string> multixact_;
  EvidenceOptions evidence_;
  DataDirectoryOption data_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace clogfs
