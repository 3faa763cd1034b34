#include <ostream>

#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "fusefs/daemon_start.h"

namespace clogfs {
namespace {

class RunCommand final : public Command {
 public:
  Description Describe() override {
    return {.name = "run",
            .summary = "Mount, and run a command as the owner; the mounts end with its server",
            .examples =
                "  clogfs run -D /srv/pg/main -- /usr/lib/postgresql/15/bin/postgres\n"
                "  clogfs run -D /var/lib/postgresql/15/main -- pg_ctlcluster 15 main start",
            .options = flags_.Describe(),
            .command_words = &command_};
  }

  ExitCode Run(Console console) override {
    // Standard output belongs to the command.
    MountAndExecute(flags_.Resolve(), command_, [&](const std::vector<std::string>& messages) {
      for (const std::string& message : messages) console.err << "clogfs: " << message << std::endl;
    });
  }

 private:
  DaemonFlags flags_;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace clogfs
