#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <sstream>

#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "cli/readiness.h"
#include "clogengine/pg/process_title.h"
#include "fusefs/client/unmount.h"
#include "fusefs/daemon/daemon_start.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/mounts/visitors.h"
#include "fusefs/watch/watcher.h"

namespace clogfs {
namespace {

static_assert(static_cast<int>(ExitCode::kFailed) == kRefusesTheStart);
static_assert(static_cast<int>(ExitCode::kNotMounted) == kAttachesLater);

// This very command, with the step added.
StepCommand OwnStepCommand(const std::string& data_path) {
  std::vector<std::string> words = ReadCommandLine("/proc/self");
  words.at(0) = std::filesystem::read_symlink("/proc/self/exe");
  return [=](WatchStep step, pid_t server) {
    std::vector<std::string> all = words;
    all.insert(all.end(), {"--step", std::to_string(static_cast<int>(step)), "--server",
                           std::to_string(server), "--watched", data_path});
    return all;
  };
}

// Whoever starts a server looks there, and not in our log.
void TellServersLog(const DataDirectory& data, pid_t server, const std::string& text) {
  const Descriptor log(static_cast<int>(
      syscall(SYS_pidfd_getfd, ProcessWatch(server).descriptor().get(), STDERR_FILENO, 0)));
  const AsOwner as_owner(data);
  std::ignore = write(log.get(), text.data(), text.size());
}

class WatchCommand final : public Command {
 public:
  Description Describe() override {
    return {"watch", "Mount for each server as it starts, and for no longer than it runs",
            "  sudo clogfs watch -D /srv/pg/main"};
  }

  void AddOptions(CLI::App& app) override {
    flags_.AddTo(app);
    app.add_flag("--foreground", foreground_, "Stay in the foreground");
    app.add_option("--step", step_)->group("");
    app.add_option("--server", server_)->group("");
    app.add_option("--watched", watched_)->group("");
  }

  ExitCode Run(Console console) override {
    if (step_) {
      flags_.Aim(watched_);
      return TakeStep(*step_, console);
    }
    // At a boot its volume may be yet to come, or a restore under way.
    const std::string path =
        foreground_ ? flags_.folder().AbsolutePath() : flags_.folder().Find().path;
    if (geteuid() != 0)
      throw Problem(fmt::format("cannot watch \"{}\"", path), "That takes root.",
                    "Run this with sudo.");
    const auto announce = [&] {
      console.out << "clogfs: watching \"" << path << "\"" << std::endl;
    };
    if (foreground_) {
      Watch(path, OwnStepCommand(path), [&] { announce(), TellSystemdReady(); });
    } else {
      WatchInBackground(path, OwnStepCommand(path));
      announce();
    }
    return ExitCode::kDone;
  }

 private:
  ExitCode TakeStep(WatchStep step, Console console) const try {
    const DataDirectory data = flags_.folder().Find();
    if (step == WatchStep::kMountForStart) return MountForStart(data, console);
    if (DaemonIsAnnounced(data)) return ExitCode::kDone;
    if (!MountTable(data).Holders().empty()) {
      const Descriptor lock = TryDaemonLock(data);
      if (lock && ClearDeadMounts(data)) console.err << "clogfs: cleared a dead daemon's mounts\n";
    }
    if (step != WatchStep::kAttach || !MakeLinuxServers(data)->Find()) return ExitCode::kDone;
    const DaemonOptions options = flags_.For(data);
    if (options.hides && !VisitorsOfServer(data).empty()) return ExitCode::kNotMounted;
    AttachToServer(options);
    return ExitCode::kDone;
  } catch (const std::exception& error) {
    const Problem problem = Problem::From(error);
    if (problem.kind() != Problem::Kind::kNoDataDirectory)
      console.err << problem.Report("clogfs", "warning");
    return ExitCode::kDone;
  }

  ExitCode MountForStart(const DataDirectory& data, Console console) const {
    // This one will stop at the other's postmaster.pid.
    if (MakeLinuxServers(data)->Find()) return ExitCode::kDone;
    std::ostringstream said;
    bool refuses = false;
    try {
      flags_.TryToMount(true, {said, said}, [&](const DaemonOptions& resolved) {
        for (const std::string& line : MountForStartingServer(resolved, server_))
          said << "clogfs: " << line << "\n";
      });
    } catch (const Problem& problem) {
      refuses = problem.kind() == Problem::Kind::kDamage;
      said << problem.Report("clogfs", refuses ? "error" : "warning");
    }
    console.err << said.str() << std::flush;
    TellServersLog(data, server_, said.str());
    return refuses ? ExitCode::kFailed : ExitCode::kDone;
  }

  DaemonFlags flags_;
  bool foreground_ = false;
  // From the watcher, which has left the folder that a relative -D began in.
  std::optional<WatchStep> step_;
  pid_t server_ = 0;
  std::string watched_;
};

}  // namespace

std::unique_ptr<Command> MakeWatchCommand() { return std::make_unique<WatchCommand>(); }

}  // namespace clogfs
