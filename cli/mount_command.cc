#include <CLI/CLI.hpp>
#include <ostream>

#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "cli/readiness.h"
#include "fusefs/daemon/daemon_start.h"

namespace clogfs {
namespace {

class MountCommand final : public Command {
 public:
  Description Describe() override {
    return {"mount", "Mount over a stopped cluster, and return once requests are served",
            "  clogfs mount -D /var/lib/postgresql/15/main\n"
            "  clogfs mount -D /srv/pg/main --mode strict --foreground"};
  }

  void AddOptions(CLI::App& app) override {
    flags_.AddTo(app);
    app.add_flag("--foreground", foreground_,
                 "Stay in the foreground, and log to standard error too");
    app.add_flag("--optional", optional_,
                 "If clogfs cannot mount, warn and exit with 0. Known damage and a running server "
                 "still refuse");
  }

  ExitCode Run(Console console) override {
    bool mounted = false;
    const auto mount = [&](DaemonOptions options) {
      options.foreground = foreground_;
      MountAndServe(options, [&](const std::vector<std::string>& messages) {
        mounted = true;
        // With recovery's warnings: a script may take any word on standard error for a failure.
        SayWhatBackupsNeed(options, console.out);
        for (const std::string& message : messages) {
          if (!foreground_) console.out << "clogfs: " << message << "\n";
        }
        console.out << "clogfs: mounted on \"" << options.data.path << "\" in "
                    << ModeName(options.settings.mode) << " mode" << std::endl;
        if (foreground_) TellSystemdReady();
      });
    };
    std::exception_ptr later_failure;
    flags_.TryToMount(optional_, console, [&](const DaemonOptions& options) {
      try {
        mount(options);
      } catch (const std::exception&) {
        if (!mounted) throw;
        later_failure = std::current_exception();
      }
    });
    if (later_failure) std::rethrow_exception(later_failure);
    if (foreground_ && !mounted) TellSystemdReady();
    return ExitCode::kDone;
  }

 private:
  DaemonFlags flags_;
  bool foreground_ = false;
  bool optional_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeMountCommand() { return std::make_unique<MountCommand>(); }

}  // namespace clogfs
