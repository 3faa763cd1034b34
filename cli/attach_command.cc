#include <fmt/format.h>
#include <fmt/ranges.h>

#include <thread>

#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "clogengine/rules/recovery_plan.h"
#include "fusefs/client/status.h"
#include "fusefs/daemon/daemon_start.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/status_verdict.h"

namespace clogfs {
namespace {

using std::chrono::steady_clock;

// Longer than the daemon waits between two tries to adopt.
constexpr std::chrono::seconds kLongestHindrance(6);

int CheckpointsAwaited(const Json& status) {
  const Json& awaited = status.at("checkpoints_awaited");
  return awaited.is_null() ? 0 : awaited.get<int>();
}

bool IsAttaching(const Json& status) {
  return CheckpointsAwaited(status) > 0 || status.at("unprotected_reason") == kWhileAttaching;
}

void WarnOfWhatIsSeen(const DaemonOptions& options, Console console) {
  const MountTable table(options.data);
  const std::vector<pid_t> holders = table.Holders();
  if (table.List().empty() && std::ranges::count(holders, 1) == 0) return;
  SayWhatBackupsNeed(options, options.hides ? console.out : console.err);
  Json status = FetchStatus(options.data);
  AddExposed(status, ExposedProcesses(options.data));
  const std::string exposure = ExposureWarning(status);
  if (!exposure.empty()) console.err << "clogfs: warning: " << exposure << std::endl;
}

Json AwaitProtection(const DataDirectory& data, Console console) {
  const auto start = steady_clock::now();
  auto last_attaching = start;
  for (int said = 0;;) {
    Json status = FetchStatus(data);
    if (!status.at("mounted")) {
      throw Problem("the daemon ended before protection was on",
                    status.at("server_running") ? "It was unmounted." : "The server has stopped.",
                    "Start the server with \"clogfs run\", or attach again.");
    }
    if (status.at("protected")) return status;
    const auto now = steady_clock::now();
    if (IsAttaching(status) && !status.at("server_bypassing")) last_attaching = now;
    if (now > last_attaching + kLongestHindrance) {
      throw Problem("attached, but protection is off",
                    status.at("server_bypassing")
                        ? "The server's paths do not lead into the mounts."
                        : fmt::format("The reason: {}", status.value("unprotected_reason", "")),
                    "The server is not affected. \"clogfs status\" shows when protection is on.");
    }
    const int awaited = CheckpointsAwaited(status);
    if (awaited > 0 && std::exchange(said, awaited) != awaited) {
      console.out << "clogfs: waiting for "
                  << (awaited == 1 ? "1 more checkpoint" : "2 checkpoints") << std::endl;
    }
    std::this_thread::sleep_for(std::clamp<steady_clock::duration>(
        (now - start) / 10, std::chrono::milliseconds(20), std::chrono::seconds(1)));
  }
}

void RequireNoDamage(const Json& status) {
  if (status.at("pages_damaged") == 0) return;
  std::vector<std::string> files;
  for (const Json& segment : status.at("damaged_segments")) files.push_back(segment.at("file"));
  throw Problem("the server is running on damaged files",
                fmt::format("Pages are missing or wrong in {}. clogfs stays attached.",
                            fmt::join(files, ", ")),
                "\"clogfs check\" says what is wrong and what to do.");
}

class AttachCommand final : public Command {
 public:
  Description Describe() override {
    return {"attach", "Protect a running server with no restart; the mounts end with it",
            "  sudo clogfs attach -D /var/lib/postgresql/15/main"};
  }

  void AddOptions(CLI::App& app) override { flags_.AddTo(app); }

  ExitCode Run(Console console) override {
    const DaemonOptions options = flags_.Resolve();
    const DataDirectory& data = options.data;
    RequireRootOrOwner(data);
    // After an interruption, there is only the wait to take up again.
    if (!IsAttaching(FetchStatus(data))) {
      for (const std::string& said : AttachToServer(options))
        console.out << "clogfs: " << said << "\n";
    }
    WarnOfWhatIsSeen(options, console);
    console.out
        << "clogfs: attached to \"" << data.path << "\"\n"
        << "clogfs: hint: Protection begins after two checkpoints, which an idle server "
           "skips. To hurry, run CHECKPOINT twice. On a standby, run each on the primary first. "
           "If checkpoints fail, run \"clogfs check\". If you interrupt this, clogfs goes on by "
           "itself.\n";
    const Json status = AwaitProtection(data, console);
    console.out << "clogfs: protection is on" << std::endl;
    RequireNoDamage(status);
    return ExitCode::kDone;
  }

 private:
  DaemonFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeAttachCommand() { return std::make_unique<AttachCommand>(); }

}  // namespace clogfs
