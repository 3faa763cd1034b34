#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <fstream>

#include "crash/commands.h"
#include "crash/report/report.h"
#include "crash/stage/stage.h"
#include "iosched/linux_disk.h"

namespace clogfs::crash {
namespace {

constexpr std::chrono::seconds kTimeToRecover(600);

class ReplayCommand final : public Command {
 public:
  Description Describe() override {
    return {.name = "replay",
            .summary = "Open a shell, or run a command, in one crash state of a kept trace",
            .examples =
                "  sudo clogfs-crash replay trace --state 12\n"
                "  sudo clogfs-crash replay trace --state 12 -- psql -c 'table orders'",
            .command_words = &command_,
            .needs_command_words = false};
  }

  void AddOptions(CLI::App& app) override {
    app.add_option("trace", folder_, "The folder that run was given with --keep")
        ->type_name("DIR")
        ->required();
    AddNumber(app, "--state", number_, 0, UINT32_MAX,
              "The state's number. 0 is that with no crash");
    app.get_option("--state")->required();
    app.add_option("--pg", bindir_, "The folder that holds postgres (default: that of the run)")
        ->type_name("DIR");
    app.add_flag("--no-server", no_server_, "Leave the files as the crash left them");
  }

  ExitCode Run(Console console) override {
    return Reported(console, [&] {
      try {
        return Replay(console);
      } catch (const Malformed& error) {
        throw Problem(fmt::format("cannot read the trace in {:?}", folder_),
                      fmt::format("The cause: {}.", error.what()));
      }
    });
  }

 private:
  ExitCode Replay(Console console) {
    const std::unique_ptr<Directory> folder = OpenLinuxDirectory(folder_);
    if (!folder->Stat(kManifestFile)) {
      throw Problem(fmt::format("{:?} holds no trace", folder_), "",
                    "Make one with \"clogfs-crash run --keep DIR\".");
    }
    const Trace trace = Trace::Open(*folder);
    // A state names all that it loses, whichever model chose it.
    const History history(trace, Model::kLinux);
    std::ifstream states(rig::Path(folder_) / kStatesFile);
    const std::optional<State> state = StateList::Find(states, number_);
    if (!state) throw Problem(fmt::format("the trace in {:?} has no state {}", folder_, number_));
    if (command_.empty() && number_ > 0)
      console.err << fmt::format("State {}:\n", number_) << TextOf(AccountOf(history, *state));

    const Manifest& manifest = trace.manifest();
    std::optional<ServerChoice> server;
    if (!manifest.bindir.empty()) {
      server = {rig::Installation::Find(bindir_.empty() ? manifest.bindir : bindir_),
                manifest.with_clogfs && geteuid() == 0};
    }
    return InScratchFolder(
        console, [&] { return Enter(history, *state, server, console); }, rig::Terminal::kKept);
  }

  ExitCode Enter(const History& history, const State& state,
                 const std::optional<ServerChoice>& server, Console console) const {
    rig::LeaveTheNetwork();
    PrepareStates(history);
    std::filesystem::create_directory("changes");
    LayOut(history, state, server, "changes", 1);
    std::optional<Server> running;
    if (server && !no_server_) {
      if (const std::optional<Failure> failure = running.emplace(*server, kTimeToRecover).Recover())
        console.err
            << Problem("the server did not start", failure->said).Report(kProgramName, "warning");
    }
    if (command_.empty()) console.err << "Changes last until you leave this shell.\n";
    const char* shell = std::getenv("SHELL");
    rig::Launch launch = LaunchOf(
        command_.empty() ? std::vector<std::string>{shell != nullptr ? shell : "sh"} : command_,
        server);
    launch.has_own_session = false;
    return static_cast<ExitCode>(
        rig::Process(launch, STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO).Wait());
  }

  std::string folder_;
  uint64_t number_ = 0;
  std::string bindir_;
  bool no_server_ = false;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeReplayCommand() { return std::make_unique<ReplayCommand>(); }

}  // namespace clogfs::crash
