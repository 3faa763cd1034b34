// enable and disable.

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/daemon_flags.h"
#include "cli/program.h"
#include "cli/setup/setup_plan.h"
#include "clogengine/state/state_paths.h"
#include "fusefs/client/status.h"
#include "fusefs/client/unmount.h"
#include "fusefs/client/upgrade.h"
#include "fusefs/daemon/daemon_start.h"
#include "fusefs/mounts/kernel_needs.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mounting.h"
#include "fusefs/mounts/visitors.h"
#include "fusefs/watch/start_trap.h"
#include "fusefs/watch/watch_lock.h"
#include "rig/process.h"

namespace clogfs {
namespace {

class SetupCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    data_.AddTo(app);
    app.add_flag("--dry-run", dry_run_, "Say what would change, and change nothing");
  }

 protected:
  void Begin(const std::string& name) const {
    if (geteuid() != 0 && !dry_run_) {
      throw Problem(fmt::format("cannot {} clogfs", name), "That takes root.",
                    "Run this with sudo.");
    }
    umask(022);  // The server's user must read what is made here.
  }

  void Make(const setup::Change& change, Console console) {
    if (!dry_run_) change.make();
    console.out << fmt::format("clogfs: {} {}",
                               dry_run_ ? "would " + change.verb : change.past_tense, change.object)
                << std::endl;
    has_changed_ = true;
  }

  void Follow(const setup::Plan& plan, Console console) {
    for (const setup::Change& change : plan.changes) Make(change, console);
    for (const std::string& hint : plan.hints) console.out << "clogfs: hint: " << hint << "\n";
  }

  void End(const std::string& outcome, Console console) const {
    if (!has_changed_) console.out << "clogfs: nothing needs changing\n";
    if (!dry_run_) console.out << "clogfs: " << outcome << "\n";
  }

  static setup::Path OwnProgram() { return std::filesystem::read_symlink("/proc/self/exe"); }

  const DataDirectoryOption& folder() const { return data_; }

 private:
  DataDirectoryOption data_;
  bool dry_run_ = false;
  bool has_changed_ = false;
};

class EnableCommand final : public SetupCommand {
 public:
  Description Describe() override {
    return {"enable", "Protect a cluster from now on, through restarts and reboots",
            "  sudo clogfs enable -D /var/lib/postgresql/15/main"};
  }

  void AddOptions(CLI::App& app) override {
    SetupCommand::AddOptions(app);
    tuning_.AddTo(app);
  }

  ExitCode Run(Console console) override {
    const setup::Host host{folder().Find()};
    const DataDirectory& data = host.data;
    Begin("enable");
    const setup::Path prefix = OwnProgram().parent_path().parent_path();
    RequireServiceable(host, prefix);
    RequireWatchable(data);
    Checked(chdir("/"), "change to", "/");

    const Json before = FetchStatus(data);
    const bool is_mounted = before.at("mounted");
    const bool is_visible = is_mounted && DirectoriesAreVisible(data, before);
    if (is_mounted && before.at("clogfs_version") != CLOGFS_VERSION)
      Make({"upgrade", "upgraded", "the daemon", [&] { UpgradeDaemon(data); }}, console);
    const std::optional<DaemonOptions> old = OptionsOfDaemon(data);
    const bool is_standing = old && !old->ends_with_its_server;
    // In a dry run, an older daemon has not been upgraded, and tells nothing but its lifetime.
    const bool inherits =
        old && !old->data.path.empty() && (is_visible || is_standing || !IsEnabled(host));
    DaemonOptions wanted = inherits ? *old : Tuning::Stored(data);
    tuning_.ApplyTo(wanted);
    const setup::Enabling plan = PlanEnabling(host, prefix, Tuning::WordsFor(wanted));
    console.out << "clogfs: " << plan.found << std::endl;

    const bool mounts_anew =
        (!is_mounted || is_visible || (is_standing && !plan.has_other_setup)) &&
        CanHide(data, plan, console);
    const bool attaches = mounts_anew && before.at("server_running");
    Follow(plan, console);
    if (mounts_anew && is_mounted) Make(UnmountForGood(host, before.at("worker_pid")), console);
    if (attaches || FindWatcher(data.path) == 0) Follow(plan.watching, console);
    if (const std::vector<pid_t> visitors = VisitorsOfServer(data); attaches && !visitors.empty()) {
      End("enabled. " + WaitingFor(visitors), console);
      return ExitCode::kDone;
    }
    if (attaches) {
      Make({"attach", "attached", "to the running server", [&] { ConfirmAttach(data, console); }},
           console);
    } else if (old && !mounts_anew && Tuning::WordsFor(*old) != Tuning::WordsFor(wanted)) {
      console.out << "clogfs: hint: The options count from the server's next start.\n";
    }
    End("enabled. " + Outlook(FetchStatus(data)), console);
    return ExitCode::kDone;
  }

 private:
  static void RequireWatchable(const DataDirectory& data) {
    RequireCapableKernel();
    if (geteuid() != 0) return;
    RequireFuseDevice();
    StartTrap(data.path).Follow();
  }

  // Throws instead, unless the next start goes another way, which may well work.
  static bool CanHide(const DataDirectory& data, const setup::Enabling& plan, Console console) try {
    RequireHideable(data, DuplicateOf(*OpenLinuxDirectory(data.path)));
    return true;
  } catch (const Problem& problem) {
    if (!plan.starts_under_run) throw;
    console.err << problem.Report("clogfs", "warning");
    return false;
  }

  // The watcher attaches, so that the daemon is no part of this login.
  static void ConfirmAttach(const DataDirectory& data, Console console) {
    const Json status = FetchStatus(data);
    if (status.at("server_running") && !status.at("mounted")) {
      throw Problem("enabled for later starts, but not attached to the running server", "",
                    fmt::format("\"clogfs attach -D {}\" says why.", ShellWord(data.path)));
    }
    SayWhatBackupsNeed(DaemonFlags().For(data), console.out);
  }

  static std::string Outlook(const Json& status) {
    if (!status.at("mounted") || !status.at("server_running"))
      return "Protection begins when the server next starts.";
    return status.at("protected") ? "Protection is on."
                                  : "Protection begins after two checkpoints. To hurry, run "
                                    "CHECKPOINT twice. \"clogfs status\" shows it.";
  }

  Tuning tuning_;
};

class DisableCommand final : public SetupCommand {
 public:
  Description Describe() override {
    return {"disable", "Take back all that enable did; safe under a running server",
            "  sudo clogfs disable -D /var/lib/postgresql/15/main"};
  }

  ExitCode Run(Console console) override {
    const setup::Host host{FindOrRemains()};
    const DataDirectory& data = host.data;
    Begin("disable");
    const setup::Disabling plan = PlanDisabling(host);
    Follow(plan, console);
    if (IsMounted(data))
      Make({"unmount", "unmounted", ShellWord(data.path), [&] { Unmount(data); }}, console);
    if (!plan.not_ours.empty()) {
      throw Problem(fmt::format("{} still starts clogfs", ShellWord(plan.not_ours.front())),
                    "\"clogfs enable\" did not write that.",
                    "Take clogfs out of it, and run this again.");
    }
    RemoveState(data, console);
    End("disabled", console);
    return ExitCode::kDone;
  }

 private:
  static bool IsMounted(const DataDirectory& data) {
    if (!exists(setup::Path(data.PathOf("PG_VERSION"))))
      return exists(setup::Path(data.path)) && !MountTable(data).Holders().empty();
    const Json status = FetchStatus(data);
    return status.at("mounted") || status.at("dead_mounts");
  }

  // A cluster may have been dropped first.
  DataDirectory FindOrRemains() const try {
    return folder().FindEvenIfDeleted();
  } catch (const Problem& problem) {
    if (problem.kind() != Problem::Kind::kNoDataDirectory) throw;
    DataDirectory gone{folder().AbsolutePath()};
    if (PlanDisabling(setup::Host{gone}).changes.empty()) throw;
    return gone;
  }

  // Unless a repair, or its undoing, may still need what is in there.
  void RemoveState(const DataDirectory& data, Console console) {
    const std::string state = data.PathOf(std::string("global/") + kStateFolder);
    if (std::error_code unseen; !exists(std::filesystem::symlink_status(state, unseen))) return;
    const std::string undo = Locate(*OpenLinuxDirectory(data.PathOf("global")), StatePart::kUndo);
    const bool holds_a_repair = !setup::Within(data.PathOf("global/" + undo)).empty();
    if (holds_a_repair || rig::Run({{OwnProgram(), "check", "-D", data.path}}).exit_code != 0) {
      console.out << fmt::format(
          "clogfs: hint: {} stays, since {}. Delete it once the cluster is sound.\n",
          ShellWord(state),
          holds_a_repair ? "it can undo the last repair" : "\"clogfs check\" finds damage");
      return;
    }
    const rig::Launch removal{{"rm", "-r", "--", state}, rig::User{data.owner, data.group}};
    Make({"remove", "removed", ShellWord(state), [&] { rig::RunOrThrow(removal); }}, console);
  }
};

}  // namespace

std::unique_ptr<Command> MakeEnableCommand() { return std::make_unique<EnableCommand>(); }
std::unique_ptr<Command> MakeDisableCommand() { return std::make_unique<DisableCommand>(); }

}  // namespace clogfs
