#include "fusefs/report/status_verdict.h"

#include <fmt/ranges.h>

#include "clogengine/rules/recovery_plan.h"
#include "fusefs/report/one_line.h"

namespace clogfs {
namespace {

// An older daemon does not know every key.
uint64_t CountOf(const Json& report, const char* key) {
  const Json& count = report.at(key);
  return count.is_number() ? count.get<uint64_t>() : 0;
}

// Without a full stop.
std::string ReasonIn(const Json& report) {
  const Json& reason = report.at("unprotected_reason");
  const std::string text =
      reason.is_string() ? OneLine(reason.get<std::string>()) : "no reason given";
  return text.substr(0, text.find_last_not_of(". ") + 1);
}

std::string WithoutDaemon(const Json& report) {
  if (report.at("dead_mounts")) {
    return "DEAD: the daemon has died, and no server can work on the mounts that it left. Run "
           "\"clogfs unmount\".";
  }
  const bool server_runs = report.at("server_running");
  if (DaemonIsDead(report)) {
    return server_runs ? "NOT PROTECTED: the daemon has died, and the server runs without clogfs."
                       : "DEAD: the daemon has died, and no server runs. Nothing is in the way of "
                         "starting one.";
  }
  if (report.at("server_bypassing")) return "NOT PROTECTED: the server runs without clogfs.";
  if (server_runs) {
    return "NOT PROTECTED: the server runs without clogfs, which has no state in this cluster.";
  }
  if (report.at("last_stop") == "reboot") {
    return "Not mounted since a reboot or a power cut, and no server runs.";
  }
  return "Not mounted, and no server runs.";
}

std::string WithDaemon(const Json& report) {
  if (const uint64_t lost = CountOf(report, "pages_lost"); lost > 0) {
    return fmt::format(
        "DAMAGED: {} page(s) are lost, in both the files and their copy. Run \"clogfs "
        "check\".",
        lost);
  }
  if (const uint64_t damaged = CountOf(report, "pages_damaged"); damaged > 0) {
    return fmt::format(
        "DAMAGED: {} page(s) cannot be healed. A start is refused if a row may need them. Run "
        "\"clogfs check\".",
        damaged);
  }
  if (report.at("server_bypassing")) {
    return "NOT PROTECTED: clogfs is mounted, but the server does not go through its mounts.";
  }
  if (report.at("doubt").is_string()) {
    return fmt::format(
        "IN DOUBT: clogfs could not tell whether the files are damaged: {} Run \"clogfs check "
        "--deep\".",
        OneLine(report.at("doubt").get<std::string>()));
  }
  if (const uint64_t awaited = CountOf(report, "checkpoints_awaited"); awaited > 0) {
    return fmt::format("Attaching: protection begins after {} more checkpoint(s).", awaited);
  }
  const std::string why = ReasonIn(report);
  if (report.at("resting") == true) {
    return report.at("protected")
               ? "Resting: no server runs, and clogfs waits for the next."
               : fmt::format("Resting: no server runs. Protection is off until one starts: {}.",
                             why);
  }
  if (why == kWhileStarting) return "Starting: protection begins in a moment.";
  if (why == kWhileAttaching) return "Attaching: protection begins in a moment.";
  if (!report.at("protected")) return fmt::format("NOT PROTECTED: protection is off: {}.", why);

  const uint64_t unrecorded = CountOf(report, "pages_unprotected");
  if (report.at("copy_may_grow") == false) {
    return fmt::format(
        "SHORT OF ROOM: the copy has stopped growing, and lacks {} page(s). Free some disk space.",
        unrecorded);
  }
  std::string verdict =
      unrecorded == 0
          ? "Protected: every page has a copy."
          : fmt::format("Protected, but for {} page(s) that are yet to be copied.", unrecorded);
  if (!report.at("server_running")) verdict += " No server runs.";
  if (const uint64_t failed = CountOf(report, "barriers_failed"); failed > 0) {
    verdict = fmt::format("CHECK THE DISK: {} sync(s) have failed. {}", failed, verdict);
  }
  if (const uint64_t healed = CountOf(report, "pages_healed"); healed > 0) {
    verdict += fmt::format(" {} page(s) were healed.", healed);
  }
  if (!report.at("replaced_segments").empty())
    verdict += " Another program has changed a file under the server.";
  if (report.at("keeper_pid").is_null()) verdict += " The keeper has died.";
  if (report.at("last_stop") == "died") verdict += " The daemon before this one died.";
  return verdict;
}

}  // namespace

bool DaemonIsDead(const Json& report) {
  return report.at("dead_mounts") || (!report.at("mounted") && report.at("last_stop") == "died");
}

std::string StatusVerdict(const Json& report) {
  return report.at("mounted") ? WithDaemon(report) : WithoutDaemon(report);
}

std::string ExposureWarning(const Json& status) {
  const Json& exposed = status.at("exposed_pids");
  if (exposed.empty()) return {};
  return fmt::format(
      "PID {} entered the data directory before the server's mounts were hidden, so a backup "
      "by relative paths from there may leave out pg_xact. Run \"cd .\" there.",
      fmt::join(exposed.get<std::vector<pid_t>>(), ", "));
}

std::string WayToProtect(const Json& status) {
  return fmt::format(R"(use {}"clogfs attach", or restart it under "clogfs run".)",
                     status.at("mounted") == true ? R"("clogfs unmount" and then )" : "");
}

}  // namespace clogfs
