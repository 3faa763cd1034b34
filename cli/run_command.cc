#include <CLI/CLI.hpp>
#include <filesystem>
#include <ostream>

#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "fusefs/daemon/daemon_start.h"
#include "fusefs/daemon/pid_one.h"

namespace clogfs {
namespace {

// PGDATA is left alone, since it may name the folder with this cluster's configuration.
void WarnIfPgdataIsAnotherCluster(const DataDirectory& data, Console console) {
  const char* pgdata = std::getenv("PGDATA");
  std::error_code unreadable;
  if (pgdata == nullptr || !exists(std::filesystem::path(pgdata) / "PG_VERSION", unreadable) ||
      std::filesystem::equivalent(pgdata, data.path, unreadable)) {
    return;
  }
  console.err << "clogfs: warning: the command inherits a PGDATA that names another cluster, \""
              << pgdata << "\"\nclogfs: hint: Unset PGDATA, or give the command -D too."
              << std::endl;
}

class RunCommand final : public Command {
 public:
  Description Describe() override {
    return {.name = "run",
            .summary = "Mount, and run a command as the owner; the mounts end with its server",
            .examples =
                "  clogfs run -D /srv/pg/main -- /usr/lib/postgresql/15/bin/postgres\n"
                "  clogfs run -D /var/lib/postgresql/15/main -- pg_ctlcluster 15 main start",
            .command_words = &command_};
  }

  void AddOptions(CLI::App& app) override {
    flags_.AddTo(app);
    app.add_flag("--optional", optional_,
                 "If clogfs cannot mount, warn and run the command without it. Known damage and a "
                 "running server still refuse");
  }

  ExitCode Run(Console console) override {
    ObeyStopSignalsAsPidOne();
    // A server would take an empty one for its working directory.
    if (const char* pgdata = std::getenv("PGDATA"); pgdata != nullptr && *pgdata == '\0') {
      unsetenv("PGDATA");
    }
    Descriptor inherited;
    const DataDirectory data = flags_.TryToMount(optional_, console, [&](const auto& options) {
      WarnIfPgdataIsAnotherCluster(options.data, console);
      // Standard output belongs to the command.
      inherited = MountForCommand(options, [&](const std::vector<std::string>& messages) {
        for (const std::string& message : messages)
          console.err << "clogfs: " << message << std::endl;
      });
    });
    ExecuteAsOwner(data, command_);
  }

 private:
  DaemonFlags flags_;
  bool optional_ = false;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace clogfs
