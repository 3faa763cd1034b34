#include "cli/doctor/cluster_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "clogengine/audit/judge/judge.h"
#include "fusefs/client/cluster_view.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/report/status_verdict.h"

namespace clogfs::doctor {
namespace {

// With its default settings, autovacuum starts to fight at a tenth to a half.
constexpr double kWarningShare = 0.5;
constexpr double kProblemShare = 0.9;
constexpr std::chrono::seconds kDoctorsWitnessTime(5);

std::vector<std::string> UnusableSegments(const DataDirectory& data, const NativeFiles& files) {
  constexpr mode_t kNeeded = S_IRUSR | S_IWUSR;
  std::vector<std::string> paths;
  for (const auto& [slru, folder] : files.slrus) {
    for (const DirectoryEntry& entry : folder->List(".")) {
      if (!ParseSegmentName(slru, entry.name)) continue;
      const std::optional<FileStatus> file = folder->Stat(entry.name);
      if (file && (file->st_uid != data.owner || (file->st_mode & kNeeded) != kNeeded)) {
        paths.push_back(SlruPath(slru, data.version) + "/" + entry.name);
      }
    }
  }
  std::ranges::sort(paths);
  return paths;
}

Finding JudgeFiles(const DataDirectory& data, const NativeFiles& files) {
  if (const std::vector<std::string> paths = UnusableSegments(data, files); !paths.empty()) {
    const std::string more = paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "";
    std::set<std::string> folders;
    for (const std::string& path : paths) folders.insert(path.substr(0, path.rfind('/') + 1));
    return {"files", Level::kProblem,
            fmt::format("The owner or the mode is wrong for {}{}. This is not corruption.",
                        paths.front(), more),
            fmt::format(
                "In the data directory, with nothing mounted, run: chown -R {0} {1} && chmod -R "
                "u+rw {1}",
                data.owner, fmt::join(folders, " "))};
  }
  return {"files", Level::kOk, "pg_control verifies, and \"clogfs check\" finds no error."};
}

// An error, or else a warning of something that can make queries fail.
std::optional<Finding> GravestOf(const Verdicts& report) {
  std::vector<clogfs::Finding> grave = report.findings;
  std::erase_if(grave, [](const clogfs::Finding& one) {
    return !one.IsError() && NameOf(one.kind) != "transient" && NameOf(one.kind) != "behind";
  });
  if (grave.empty()) return std::nullopt;
  const std::string more =
      grave.size() > 1 ? fmt::format(" \"clogfs check\" lists {} more.", grave.size() - 1) : "";
  const bool is_error = SeverityOf(grave.front().kind) == Severity::kError;
  return Finding{"files", is_error ? Level::kProblem : Level::kWarning,
                 grave.front().message + "." + more, grave.front().hint};
}

Finding JudgeSpace(const char* check, const char* noun, const Json& share, const char* cure) {
  if (share.is_null()) {
    return {check, Level::kNote, fmt::format("The share of {} in use could not be read.", noun)};
  }
  const double used = share;
  const std::string message = fmt::format("{:.1f}% of {} is in use.", 100 * used, noun);
  if (used < kWarningShare) return {check, Level::kOk, message};
  return {check, used < kProblemShare ? Level::kWarning : Level::kProblem,
          message + " Near 100%, the server refuses writes that need more.", cure};
}

// For when nothing is mounted, and no state shows that a server bypasses clogfs.
Finding JudgeAbsence(const Json& status, const setup::SetupSigns& signs) {
  constexpr const char* kProtectIt =
      R"(To protect it, use "clogfs enable", or "clogfs attach" until it stops.)";
  if (DaemonIsDead(status)) {
    return {"daemon", Level::kWarning, "The last daemon died, and clogfs is not mounted.",
            fmt::format("Its log is {:?}.", status.value("log_file", ""))};
  }
  if (!status.at("server_running")) return {"daemon", Level::kOk, "clogfs is not mounted."};
  if (!signs.file.empty()) {
    return {"daemon", Level::kProblem,
            fmt::format("The server runs without clogfs, although {:?} sets clogfs up for it.",
                        signs.file),
            kProtectIt};
  }
  if (signs.rewound) {
    return {"daemon", Level::kWarning,
            "The server runs without clogfs. It may have been protected until pg_rewind ran, which "
            "deletes clogfs's state.",
            kProtectIt};
  }
  return {"daemon", Level::kNote, "The server runs without clogfs, so nothing is protected.",
          kProtectIt};
}

}  // namespace

Finding CheckFiles(const DataDirectory& data) {
  try {
    const Verdicts report = JudgeUntilSure([&] { return ViewCluster(data); },
                                           {.evidence = {.time = kDoctorsWitnessTime}})
                                ->verdicts();
    const std::optional<Finding> gravest = GravestOf(report);
    // For permissions, JudgeFiles has one command that mends all files.
    if (report.Count(Severity::kError) > 0 &&
        report.findings.front().kind != FindingKind::kPermissions) {
      return gravest.value();
    }
    const Finding for_mounting = JudgeFiles(data, OpenMountSites(data).files);
    return gravest && gravest->level > for_mounting.level ? *gravest : for_mounting;
  } catch (const std::exception& error) {
    const Problem problem = Problem::From(error);
    return {"files", Level::kProblem,
            fmt::format("clogfs {}. {}", problem.what(), problem.detail()), problem.hint()};
  }
}

Finding JudgeDaemon(const Json& status, const setup::SetupSigns& signs) {
  if (status.at("dead_mounts")) {
    return {"daemon", Level::kProblem,
            "The daemon has died, and its mounts answer \"Transport endpoint is not connected\".",
            R"(Run "clogfs unmount" as root, and then "clogfs attach" if the server still runs.)"};
  }
  if (status.at("server_bypassing")) {
    return {
        "daemon", Level::kProblem,
        fmt::format("{}The server ({}) is bypassing clogfs: it uses the files directly, so "
                    "nothing is deferred or protected.",
                    DaemonIsDead(status) ? "The daemon has died. " : "",
                    status.at("server_pid").is_null() ? "in another PID namespace"
                                                      : "PID " + status.at("server_pid").dump()),
        "To protect it, " + WayToProtect(status) +
            " If clogfs was removed on "
            "purpose, unmount and delete global/pgsql_tmp.clogfs."};
  }
  if (!status.at("mounted")) return JudgeAbsence(status, signs);
  if (status.at("pages_lost") > 0) {
    return {"daemon", Level::kProblem,
            fmt::format("Pages damaged in both the file and its copy: {}.",
                        status.at("pages_lost").dump()),
            "\"clogfs check\" names them."};
  }
  if (status.at("checkpoints_awaited") > 0) {
    return {"daemon", Level::kNote, StatusVerdict(status), "CHECKPOINT hastens that."};
  }
  if (!status.at("protected")) {
    return {"daemon", Level::kWarning,
            fmt::format("Protection is off: {}.", status.value("unprotected_reason", "")),
            fmt::format("The daemon's log is {:?}.", status.value("log_file", ""))};
  }
  if (status.at("copy_may_grow") == false) {
    return {"daemon", Level::kWarning,
            "The disk is down to the server's reserve of space or inodes, so the copy has stopped "
            "growing.",
            "Make room."};
  }
  if (status.at("keeper_pid").is_null()) {
    return {"daemon", Level::kWarning, "The keeper has died, so a dead worker cannot be replaced.",
            R"(If that lasts, use "clogfs unmount" and then "clogfs attach".)"};
  }
  if (status.at("last_stop") == "died") {
    return {"daemon", Level::kNote,
            "clogfs protects the cluster, but the daemon before this one died.",
            fmt::format("The log is {:?}.", status.value("log_file", ""))};
  }
  return {"daemon", Level::kOk,
          fmt::format("clogfs is mounted in {} mode, and protects the cluster.",
                      status.value("mode", ""))};
}

Findings JudgeHeadroom(const Json& status) {
  return {JudgeSpace("xid_space", "XID space", status.at("xid_space_used"),
                     "End old transactions, prepared transactions and replication slots. Then "
                     "VACUUM the tables with the greatest age(relfrozenxid)."),
          JudgeSpace("multixact_space", "multixact space", status.at("multixact_space_used"),
                     "End old transactions. Then VACUUM the tables with the greatest "
                     "mxid_age(relminmxid)."),
          JudgeSpace("member_space", "multixact member space", status.at("member_space_used"),
                     "PostgreSQL gives little or no warning of this. VACUUM (FREEZE) the tables "
                     "with the greatest mxid_age(relminmxid), and lower "
                     "autovacuum_multixact_freeze_max_age.")};
}

}  // namespace clogfs::doctor
