#include "cli/setup/setup_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/setup/patroni.h"
#include "cli/setup/setup_signs.h"
#include "cli/setup/units.h"
#include "clogengine/base/problem.h"

namespace clogfs::setup {
namespace {

constexpr size_t kLongestUnitName = 255;

Path PatroniFileFor(const Host& host, const Wishes& wishes) {
  if (wishes.patroni_file.empty()) return FindPatroniFile(host);
  if (host.IsCluster(Setting(wishes.patroni_file, "data_dir"))) return wishes.patroni_file;
  throw Problem(
      fmt::format("{} is not Patroni's file for this cluster", ShellWord(wishes.patroni_file)),
      "It cannot be read, or has no \"data_dir:\" line that names the cluster by its full path.",
      "Write that line so, or set bin_dir yourself: see clogfs-setup(7).", Problem::Kind::kUsage);
}

void RequireConsentToVisibleMounts(const Host& host, const Wishes& wishes) {
  if (wishes.visible) return;
  throw Problem(
      "Patroni starts this server, and cannot hide clogfs's mounts",
      "Backup tools that keep to one filesystem, such as \"tar --one-file-system\" and \"rsync "
      "-x\", would leave out pg_xact. pgBackRest, Barman and pg_basebackup are not affected.",
      fmt::format("If your backups are safe from that: {} --visible",
                  Invocation(host.data, "enable")));
}

void TieToUnit(const Host& host, const ServerUnit& unit, const Path& shared, Plan& plan) {
  const Path drop_in = DropInOf(host, unit.name);
  if (exists(drop_in)) {
    throw Problem(fmt::format("{} is in the way", ShellWord(drop_in)),
                  "It does not start clogfs for this cluster.", "Give it another name.");
  }
  plan.changes.push_back(unit.run_drop_in.empty()
                             ? WriteAt(drop_in, MountDropInText(host))
                             : LinkAt(drop_in, shared / "systemd" / unit.run_drop_in));
}

void ReloadSystemd(const Host& host, Plan& plan) {
  if (!plan.changes.empty() && SystemdRuns(host))
    plan.changes.push_back(RunAsRoot({"systemctl", "daemon-reload"}));
}

}  // namespace

bool SystemdRuns(const Host& host) { return exists(host.Rooted("/run/systemd/system")); }

Enabling PlanEnabling(const Host& host, const Path& prefix, const Wishes& wishes) {
  const Path shared = prefix / "share/clogfs";
  const Path service = prefix / "lib/systemd/system/clogfs@.service";
  // The units name the program without a path, so from elsewhere they would keep the server down.
  if ((prefix != "/usr" && prefix != "/usr/local") || !exists(shared) || !exists(service)) {
    throw Problem("this clogfs is not installed", "systemd finds it only in /usr or /usr/local.",
                  "Install the package, or unpack the tarball in /usr/local, and run that clogfs.");
  }
  if (ServiceOf(host).size() > kLongestUnitName) {
    throw Problem("the data directory's path is too long for the name of a unit", "",
                  "Start the server with \"clogfs run\".");
  }
  Enabling plan;
  const Path patroni = PatroniFileFor(host, wishes);
  const std::optional<ServerUnit> unit = FindServerUnit(host);
  plan.stays_mounted =
      patroni.empty() && (!unit || unit->run_drop_in.empty() || !SystemdRuns(host));
  if (const std::vector<Path> files = SetupFiles(host); !files.empty()) {
    plan.found = fmt::format("{} starts clogfs already", ShellWord(files.front()));
    return plan;
  }
  if (!patroni.empty()) {
    RequireConsentToVisibleMounts(host, wishes);
    plan.found = fmt::format("Patroni starts the server, by {}", ShellWord(patroni));
    Wrap(host, patroni, shared, plan);
  } else if (exists(Path(host.data.PathOf("patroni.dynamic.json")))) {
    throw Problem("Patroni has run this cluster, but its settings were not found", "",
                  fmt::format("Name them: {} --patroni FILE. If Patroni is no longer used, delete "
                              "patroni.dynamic.json.",
                              Invocation(host.data, "enable")));
  } else if (wishes.visible) {
    throw Problem("--visible is only for a server that Patroni starts",
                  "No settings of Patroni's were found that name this cluster.",
                  "Name them with --patroni FILE. Without Patroni, leave --visible out.",
                  Problem::Kind::kUsage);
  } else if (unit) {
    plan.found = fmt::format("systemd starts the server, as {}", unit->name);
    TieToUnit(host, *unit, shared, plan);
  } else {
    plan.found = "no unit starts the server, so clogfs will wait for it from each boot on";
    plan.changes.push_back(
        LinkAt(host.Rooted(kLocalUnits) / "multi-user.target.wants" / ServiceOf(host), service));
  }
  ReloadSystemd(host, plan);
  if (patroni.empty() && !SystemdRuns(host)) {
    plan.hints.emplace_back(
        "systemd is not running here. If it does not run after a reboot either, start clogfs from "
        "fstab: see clogfs-setup(7).");
  }
  return plan;
}

Disabling PlanDisabling(const Host& host) {
  Disabling plan;
  const Path patroni = FindPatroniFile(host);
  bool wrappers_are_needed = false;
  for (const Path& file : SetupFiles(host)) {
    if (file == host.Rooted("/etc/fstab")) {
      plan.changes.push_back(EditAt(file, "its clogfs line is gone", [host](const auto& line) {
        return host.IsMountedBy(line) ? "" : line;
      }));
    } else if (file == patroni) {
      wrappers_are_needed = !Unwrap(host, file, plan);
      if (wrappers_are_needed) plan.not_ours.push_back(file);
    } else if (NamesItsService(host, file.filename()) ||
               (file.filename() == kDropInName &&
                file.parent_path().filename() != "postgresql@.service.d")) {
      plan.changes.push_back(RemoveAt(file));
    } else {
      plan.not_ours.push_back(file);
    }
  }
  if (!wrappers_are_needed) RemoveWrappers(host, plan);
  ReloadSystemd(host, plan);
  return plan;
}

}  // namespace clogfs::setup
