#include "cli/setup/setup_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/setup/patroni.h"
#include "cli/setup/setup_signs.h"
#include "cli/setup/stored_tuning.h"
#include "cli/setup/units.h"
#include "clogengine/base/problem.h"
#include "fusefs/client/unmount.h"
#include "fusefs/watch/watch_lock.h"
#include "rig/process.h"

namespace clogfs::setup {
namespace {

constexpr size_t kLongestUnitName = 255;
constexpr const char* kSharedFolder = "share/clogfs";
constexpr const char* kWatchTemplate = "lib/systemd/system/clogfs-watch@.service";

bool SystemdRuns(const Host& host) { return exists(host.Rooted("/run/systemd/system")); }

void ReloadSystemd(const Host& host, Plan& plan) {
  if (!plan.changes.empty() && SystemdRuns(host))
    plan.changes.push_back(RunAsRoot({"systemctl", "daemon-reload"}));
}

Path AtBoot(const Host& host) {
  return host.Rooted(kLocalUnits) / "basic.target.wants" / WatchServiceOf(host);
}

// For one of SetupFiles. Empty if it is the administrator's own, or serves other clusters too.
std::optional<Change> Removal(const Host& host, const Path& file) {
  if (file == host.Rooted("/etc/fstab")) {
    return DropLinesAt(file, "the clogfs line",
                       [host](const std::string& line) { return host.IsMountedBy(line); });
  }
  if (NamesItsService(host, file.filename()) ||
      (file.filename() == kDropInName && file.parent_path().filename() != "postgresql@.service.d"))
    return RemoveAt(file);
  return std::nullopt;
}

void PlanToWatchNoLonger(const Host& host, Plan& plan) {
  if (FindWatcher(host.data.path) == 0) return;
  plan.changes.push_back({"stop", "stopped", "watching " + ShellWord(host.data.path),
                          [host] { StopWatcher(host.data.path); }});
}

// What starts "clogfs mount" gives way, since that leaves a mount on a stopped cluster.
void PlanForOtherSetups(const Host& host, const std::string& unit, Enabling& plan) {
  for (const Path& file : SetupFiles(host)) {
    if (file == AtBoot(host) || (file == DropInOf(host, unit) && Mentions(file, "clogfs run")))
      continue;
    if (const std::optional<Change> removal = Removal(host, file)) {
      plan.changes.push_back(*removal);
    } else {
      plan.has_other_setup = true;
      plan.hints.push_back(
          fmt::format("{} starts clogfs too, which is no longer needed.", ShellWord(file)));
    }
  }
}

// Under "clogfs run" not even pg_control shows as a mount, so the packaged units start that way.
void PlanStarts(const Host& host, const Path& shared, Enabling& plan) {
  const std::optional<ServerUnit> unit = FindServerUnit(host);
  PlanForOtherSetups(host, unit ? unit->name : "", plan);
  if (const Path patroni = FindPatroniFile(host); !patroni.empty()) {
    plan.found = fmt::format("Patroni starts the server, by {}", ShellWord(patroni));
    return;
  }
  plan.found = unit ? fmt::format("systemd is set up to start the server, as {}", unit->name)
                    : "no unit starts the server, so it is taken to be started by hand";
  if (!unit || unit->run_drop_in.empty()) return;
  plan.starts_under_run = SystemdRuns(host);
  const Path drop_in = DropInOf(host, unit->name);
  if (plan.has_other_setup || Mentions(drop_in, "clogfs run")) return;
  if (exists(drop_in) && std::ranges::count(SetupFiles(host), drop_in) == 0) {
    throw Problem(fmt::format("{} is in the way", ShellWord(drop_in)),
                  "It does not start clogfs for this cluster.", "Give it another name.");
  }
  plan.changes.push_back(LinkAt(drop_in, shared / "systemd" / unit->run_drop_in));
}

Plan PlanWatching(const Host& host, const Path& prefix) {
  Plan plan;
  PlanToWatchNoLonger(host, plan);
  if (SystemdRuns(host)) {
    plan.changes.push_back(RunAsRoot({"systemctl", "restart", WatchServiceOf(host)}));
    return plan;
  }
  plan.changes.push_back(RunAsRoot({prefix / "bin/clogfs", "watch", "-D", host.data.path}));
  plan.hints.push_back(
      fmt::format("systemd is not running here. If it does not run after a reboot either, have "
                  "root run this at each boot: {}",
                  plan.changes.back().object));
  return plan;
}

}  // namespace

bool IsEnabled(const Host& host) { return exists(AtBoot(host)); }

void RequireServiceable(const Host& host, const Path& prefix) {
  // The units name the program without a path, so from elsewhere they would keep the server down.
  if ((prefix != "/usr" && prefix != "/usr/local") || !exists(prefix / kSharedFolder) ||
      !exists(prefix / kWatchTemplate)) {
    throw Problem("this clogfs is not installed", "systemd finds it only in /usr or /usr/local.",
                  "Install the package, or unpack the tarball in /usr/local, and run that clogfs.");
  }
  if (WatchServiceOf(host).size() > kLongestUnitName) {
    throw Problem("the data directory's path is too long for the name of a unit", "",
                  "Start the server with \"clogfs run\".");
  }
}

Enabling PlanEnabling(const Host& host, const Path& prefix, const Lines& tuning) {
  Enabling plan;
  PlanStarts(host, prefix / kSharedFolder, plan);
  if (!IsEnabled(host)) plan.changes.push_back(LinkAt(AtBoot(host), prefix / kWatchTemplate));
  ReloadSystemd(host, plan);
  PlanToStore(host, tuning, plan);
  plan.watching = PlanWatching(host, prefix);
  return plan;
}

// clogfs@.service runs "clogfs unmount" once its processes have gone. "systemctl stop" would wait
// for that too, but would also stop a server that requires the service.
Change UnmountForGood(const Host& host, pid_t worker) {
  return {"unmount", "unmounted", "the old mounts", [host, unit = UnitOfProcess(host, worker)] {
            Unmount(host.data);
            if (!unit.starts_with("clogfs@")) return;
            rig::Eventually([&] {
              const std::string state = rig::Run({{"systemctl", "is-active", unit}}).out;
              return state != "active\n" && state != "deactivating\n";
            });
          }};
}

Disabling PlanDisabling(const Host& host) {
  Disabling plan;
  for (const Path& file : SetupFiles(host)) {
    const std::optional<Change> removal = Removal(host, file);
    removal ? plan.changes.push_back(*removal) : plan.not_ours.push_back(file);
  }
  ReloadSystemd(host, plan);
  PlanToStore(host, {}, plan);
  PlanToWatchNoLonger(host, plan);
  return plan;
}

}  // namespace clogfs::setup
