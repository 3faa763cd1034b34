#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "cli/prometheus.h"
#include "cli/status_text.h"
#include "fusefs/client/status.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/mounts/visitors.h"
#include "fusefs/report/status_verdict.h"
#include "fusefs/watch/watch_lock.h"

namespace clogfs {
namespace {

class StatusCommand final : public Command {
 public:
  Description Describe() override {
    return {"status", "Show the state and the counters; exits with 3 if not mounted",
            "  clogfs status -D /var/lib/postgresql/15/main\n"
            "  clogfs status --format json | jq .fsyncs_deferred\n"
            "  clogfs status --format prometheus > clogfs.tmp && mv clogfs.tmp clogfs.prom"};
  }

  void AddOptions(CLI::App& app) override {
    data_.AddTo(app);
    AddChoice(app, "--format", format_, {"text", "json", "prometheus"}, "The form of the output",
              "FORMAT");
  }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.Find();
    RequireRootOrOwner(data);
    MoveNextToDaemon(data);
    const std::vector<pid_t> exposed = ExposedProcesses(data);
    const std::vector<pid_t> visitors =
        FindWatcher(data.path) != 0 ? VisitorsOfServer(data) : std::vector<pid_t>();
    BecomeOwner(data);
    Json report;
    try {
      report = FetchStatus(data);
      AddExposed(report, exposed);
    } catch (const std::exception&) {
      // With no metrics at all, no alert could tell of it.
      if (format_ == "prometheus") console.out << Formatted(data, nullptr);
      throw;
    }
    console.out << Formatted(data, report);
    if (format_ == "text" && !report.at("mounted") && !visitors.empty())
      console.out << WaitingFor(visitors) << "\n";
    console.Flush();
    return report.at("mounted") ? ExitCode::kDone : ExitCode::kNotMounted;
  }

 private:
  std::string Formatted(const DataDirectory& data, const Json& report) const {
    if (format_ == "text") return StatusText(report);
    if (format_ == "json") {
      Json whole = {{"verdict", StatusVerdict(report)}};
      whole.update(report);
      return JsonText(whole, 2) + "\n";
    }
    return PrometheusText(data.path, report, std::chrono::system_clock::now());
  }

  DataDirectoryOption data_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeStatusCommand() { return std::make_unique<StatusCommand>(); }

}  // namespace clogfs
