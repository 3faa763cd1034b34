#include "fusefs/client/status.h"

#include <fmt/format.h>

#include <thread>

#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/report/daemon_log.h"
#include "fusefs/report/status_report.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kStatusTimeout(30);
// How long a daemon may be without a socket, as while it replaces its worker.
constexpr std::chrono::seconds kRestartTimeout(3);

// Empty if no daemon listens, or if it went away meanwhile.
std::optional<Json> AskDaemon(const DataDirectory& data) {
  const std::optional<Channel> daemon = ConnectToDaemon(data);
  if (!daemon) return std::nullopt;
  const auto deadline = std::chrono::steady_clock::now() + kStatusTimeout;
  daemon->Send({{"command", "status"}});
  if (const std::optional<Json> answer = daemon->Receive(kStatusTimeout)) {
    // After an upgrade of the package, the daemon is older than we are and lacks some keys.
    Json report = BlankReport(data, false);
    report["server_running"] = !answer->value("server_pid", Json()).is_null();
    report.update(*answer);
    // The data directory may have moved, or have another path in the daemon's container.
    report.update(StatusIdentity(data, true, false));
    return report;
  }
  if (std::chrono::steady_clock::now() < deadline) return std::nullopt;
  throw Problem(fmt::format("the daemon for \"{}\" does not answer", data.path),
                "It may be recovering, or waiting for the disk.",
                fmt::format("Its log is \"{}\".", DaemonLogPath(data)));
}

}  // namespace

Json FetchStatus(const DataDirectory& data) {
  const auto deadline = std::chrono::steady_clock::now() + kRestartTimeout;
  do {
    if (std::optional<Json> report = AskDaemon(data)) return std::move(*report);
    Json report = UnmountedReport(data, !MountTable(data).List().empty());
    // Trying the lock could fail a mount that is just starting, so it needs a sign of a daemon.
    // Of one whose mounts are in another namespace, the only sign is its server.
    const bool suspected = report.at("dead_mounts") || report.at("server_bypassing");
    if (!suspected || TryDaemonLock(data)) return report;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  } while (std::chrono::steady_clock::now() < deadline);
  throw Problem(
      fmt::format("cannot reach the daemon for \"{}\"", data.path),
      "It is starting or stopping, or its socket was deleted.",
      "A deleted socket comes back when a server starts. \"clogfs unmount\" can do without it.");
}

}  // namespace clogfs
