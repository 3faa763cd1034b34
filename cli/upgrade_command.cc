#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "fusefs/client/status.h"
#include "fusefs/client/upgrade.h"
#include "fusefs/daemon/keeper.h"
#include "fusefs/daemon/program_swap.h"

namespace clogfs {
namespace {

class UpgradeCommand final : public Command {
 public:
  Description Describe() override {
    return {"upgrade", "Hand a live daemon's mounts to this program; clients see only a pause",
            "  sudo clogfs upgrade -D /var/lib/postgresql/15/main"};
  }

  void AddOptions(CLI::App& app) override { data_.AddTo(app); }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.Find();
    const Upgraded upgraded = UpgradeDaemon(data);
    console.out << "clogfs: " CLOGFS_VERSION " has taken over \"" << data.path << "\" from "
                << upgraded.from_version << "\n";
    if (DirectoriesAreVisible(data, FetchStatus(data))) {
      SayWhatBackupsNeed({data}, console.out);
      console.out << "clogfs: hint: This hides them, and protects again after two checkpoints: "
                     "sudo clogfs enable -D "
                  << ShellWord(data.path) << "\n";
    }
    return ExitCode::kDone;
  }

 private:
  DataDirectoryOption data_;
};

// The other end of an upgrade: an older keeper runs this.
class TakeOverCommand final : public Command {
 public:
  Description Describe() override {
    return {.name = kTakeOverCommand, .summary = "Become a part of the daemon", .hidden = true};
  }

  void AddOptions(CLI::App& app) override {
    shown_by_ps_.AddTo(app);
    app.add_option(kTakeOverOption, state_fd_)->required();
  }

  ExitCode Run(Console /*console*/) override {
    TakeOver(Descriptor(state_fd_));
    return ExitCode::kDone;
  }

 private:
  DataDirectoryOption shown_by_ps_;
  int state_fd_ = -1;
};

}  // namespace

std::unique_ptr<Command> MakeUpgradeCommand() { return std::make_unique<UpgradeCommand>(); }
std::unique_ptr<Command> MakeTakeOverCommand() { return std::make_unique<TakeOverCommand>(); }

}  // namespace clogfs
