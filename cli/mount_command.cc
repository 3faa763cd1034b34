#include <systemd/sd-daemon.h>

#include <CLI/CLI.hpp>
#include <ostream>

#include "cli/daemon_flags.h"
#include "cli/program.h"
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
  }

  ExitCode Run(Console console) override {
    DaemonOptions options = flags_.Resolve();
    options.foreground = foreground_;
    MountAndServe(options, [&](const std::vector<std::string>& messages) {
      for (const std::string& message : messages) {
        if (!foreground_) console.out << "clogfs: " << message << "\n";
      }
      console.out << "clogfs: mounted on \"" << options.data.path << "\" in "
                  << ModeName(options.settings.mode) << " mode" << std::endl;
      if (foreground_) sd_notify(0, "READY=1");
    });
    return ExitCode::kDone;
  }

 private:
  DaemonFlags flags_;
  bool foreground_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeMountCommand() { return std::make_unique<MountCommand>(); }

}  // namespace clogfs
