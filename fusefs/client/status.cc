#include "fusefs/client/status.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "clogengine/host/linux_servers.h"
#include "clogengine/host/process_watch.h"
#include "clogengine/rules/recovery_plan.h"
#include "fusefs/client/daemon_client.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/report/status_report.h"

namespace clogfs {
namespace {

// How long a daemon may take to start or to end.
constexpr std::chrono::seconds kRestartTimeout(3);

// Empty if there seems to be a daemon, and it does not listen.
std::optional<Json> TryStatus(const DataDirectory& data) {
  if (const std::optional<Json> answer = AskDaemon(data, ToJson(Request{Request::kStatus}))) {
    // After an upgrade of the package, the daemon is older than we are and may lack keys.
    Json report = BlankReport(data, false);
    report.update(*answer);
    // The data directory may have moved, or have another path in the daemon's container.
    report.update(StatusIdentity(data, true, false));
    return report;
  }
  Json report = UnmountedReport(data, !MountTable(data).List().empty());
  // Trying the lock could fail a mount that is just starting, so it needs a sign of a daemon.
  const bool suspected = DaemonIsAnnounced(data) || report.at("dead_mounts");
  if (suspected && !TryDaemonLock(data)) return std::nullopt;
  return report;
}

}  // namespace

Json FetchStatus(const DataDirectory& data) {
  std::optional<Json> report;
  AwaitDaemon(kRestartTimeout, [&] {
    return (report = TryStatus(data)) && report->at("unprotected_reason") != kWhileStarting;
  });
  if (report) return std::move(*report);
  throw Problem(
      fmt::format("cannot reach the daemon for \"{}\"", data.path),
      "It is starting or stopping, or it is in another container and cannot call back through "
      "the data directory.",
      "Try again, or run this in its container, or as root on the host.");
}

std::vector<pid_t> ExposedProcesses(const DataDirectory& data) try {
  const std::shared_ptr<Server> server = MakeLinuxServers(data)->Find();
  if (!server || server->Pid() == 0) return {};
  const auto folder_of = [&](pid_t process) {
    return MountIdAt(AT_FDCWD,
                     fmt::format("/proc/{}/cwd/{}", process, SlruPath(Slru::kXact, data.version)));
  };
  const int mount = folder_of(server->Pid());
  const int layer = MountIdAt(AT_FDCWD, fmt::format("/proc/{}/cwd", server->Pid()));
  std::vector<pid_t> exposed = mount != 0 ? ProcessesIn("/proc", {layer}) : std::vector<pid_t>();
  std::erase_if(exposed, [&](pid_t process) {
    return process == getpid() || folder_of(process) != mount || server->Includes(process) ||
           !ProcessWatch(process).Alive();
  });
  return exposed;
} catch (const std::system_error&) {
  return {};  // The rest of the status says what is the matter with the data directory.
}

void AddExposed(Json& report, const std::vector<pid_t>& exposed) {
  if (report.at("mounts_hidden") == true && report.at("server_bypassing") == false)
    report["exposed_pids"] = exposed;
}

void RequireMounted(const DataDirectory& data, const std::string& hint) {
  const Json status = FetchStatus(data);
  if (status.at("mounted")) return;
  throw Problem(fmt::format("clogfs is not mounted on \"{}\"", data.path),
                status.at("dead_mounts") ? "Its daemon has died." : "", hint,
                Problem::Kind::kNotMounted);
}

}  // namespace clogfs
