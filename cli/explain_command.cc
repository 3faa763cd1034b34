#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "cli/audit_output.h"
#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "clogengine/audit/explain.h"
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

class ExplainCommand final : public Command {
 public:
  Description Describe() override {
    return {"explain", "Show a transaction's file, page, bits, status and commit time",
            "  clogfs explain 48213 -D /var/lib/postgresql/15/main\n"
            "  clogfs explain 4295015509 --format json | jq -r .status"};
  }

  void AddOptions(CLI::App& app) override {
    app.add_option("xid", xid_, "32 bits, as in xmin, or 64, as txid_current() prints it")
        ->type_name("XID")
        ->required();
    data_.AddTo(app);
    format_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    const GivenXid xid = ParseXid(xid_);
    const DataDirectory data = data_.Find();
    BecomeOwnerOfClusterOrBackup(data);
    const ClusterView view = ViewCluster(data);
    const Explanation answer = Explain(view, RocksDbOpener(data.path), xid);
    format_.Print(console, AnswerJson(view, answer), AnswerText(view, answer));
    return answer.damaged ? ExitCode::kFailed : ExitCode::kDone;
  }

 private:
  std::string xid_;
  DataDirectoryOption data_;
  FormatOption format_;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace clogfs
