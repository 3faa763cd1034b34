#include "cli/setup/setup_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/setup/patroni.h"
#include "cli/setup/setup_signs.h"
#include "cli/setup/units.h"
#include "clogengine/base/problem.h"
#include "fusefs/watch/watch_lock.h"

namespace clogfs::setup {
namespace {

constexpr size_t kLongestUnitName = 255;

bool SystemdRuns(const Host& host) { return exists(host.Rooted("/run/systemd/system")); }

void ReloadSystemd(const Host& host, Plan& plan) {
  if (!plan.changes.empty() && SystemdRuns(host))
    plan.changes.push_back(RunAsRoot({"systemctl", "daemon-reload"}));
}

// Under "clogfs run" not even pg_control shows as a mount, so the packaged units start that way.
void PlanStarts(const Host& host, const Path& shared, Enabling& plan) {
  const std::optional<ServerUnit> unit = FindServerUnit(host);
  if (const Path patroni = FindPatroniFile(host); !patroni.empty()) {
    plan.found = fmt::format("Patroni starts the server, by {}", ShellWord(patroni));
  } else if (!unit) {
    plan.found = "no unit starts the server, so it is taken to be started by hand";
  } else {
    plan.found = fmt::format("systemd is set up to start the server, as {}", unit->name);
    if (unit->run_drop_in.empty()) return;
    plan.starts_under_run = SystemdRuns(host);
    if (plan.has_other_setup) return;
    const Path drop_in = DropInOf(host, unit->name);
    if (exists(drop_in)) {
      throw Problem(fmt::format("{} is in the way", ShellWord(drop_in)),
                    "It does not start clogfs for this cluster.", "Give it another name.");
    }
    plan.changes.push_back(LinkAt(drop_in, shared / "systemd" / unit->run_drop_in));
  }
}

}  // namespace

Enabling PlanEnabling(const Host& host, const Path& prefix) {
  const Path shared = prefix / "share/clogfs";
  const Path service = prefix / "lib/systemd/system/clogfs-watch@.service";
  // The units name the program without a path, so from elsewhere they would keep the server down.
  if ((prefix != "/usr" && prefix != "/usr/local") || !exists(shared) || !exists(service)) {
    throw Problem("this clogfs is not installed", "systemd finds it only in /usr or /usr/local.",
                  "Install the package, or unpack the tarball in /usr/local, and run that clogfs.");
  }
  if (WatchServiceOf(host).size() > kLongestUnitName) {
    throw Problem("the data directory's path is too long for the name of a unit", "",
                  "Start the server with \"clogfs run\".");
  }
  Enabling plan;
  plan.has_other_setup = std::ranges::any_of(
      SetupFiles(host), [&](const Path& file) { return file.filename() != WatchServiceOf(host); });
  PlanStarts(host, shared, plan);
  const Path at_boot = host.Rooted(kLocalUnits) / "basic.target.wants" / WatchServiceOf(host);
  if (!exists(at_boot)) plan.changes.push_back(LinkAt(at_boot, service));
  ReloadSystemd(host, plan);
  const std::vector<std::string> watch = {prefix / "bin/clogfs", "watch", "-D", host.data.path};
  if (FindWatcher(host.data.path) == 0) {
    plan.changes.push_back(SystemdRuns(host)
                               ? RunAsRoot({"systemctl", "start", WatchServiceOf(host)})
                               : RunAsRoot(watch));
  }
  if (!SystemdRuns(host)) {
    plan.hints.push_back(
        fmt::format("systemd is not running here. If it does not run after a reboot either, have "
                    "root run this at each boot: {}",
                    RunAsRoot(watch).object));
  }
  return plan;
}

Disabling PlanDisabling(const Host& host) {
  Disabling plan;
  for (const Path& file : SetupFiles(host)) {
    if (file == host.Rooted("/etc/fstab")) {
      plan.changes.push_back(DropLinesAt(file, "the clogfs line", [host](const std::string& line) {
        return host.IsMountedBy(line);
      }));
    } else if (NamesItsService(host, file.filename()) ||
               (file.filename() == kDropInName &&
                file.parent_path().filename() != "postgresql@.service.d")) {
      plan.changes.push_back(RemoveAt(file));
    } else {
      plan.not_ours.push_back(file);
    }
  }
  ReloadSystemd(host, plan);
  if (FindWatcher(host.data.path) != 0) {
    plan.changes.push_back({"stop", "stopped", "watching " + ShellWord(host.data.path),
                            [host] { StopWatcher(host.data.path); }});
  }
  return plan;
}

}  // namespace clogfs::setup
