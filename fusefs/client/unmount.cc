#include "fusefs/client/unmount.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "clogengine/host/linux_servers.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/client/daemon_client.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_history.h"
#include "fusefs/report/daemon_log.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

// A barrier on a slow disk, and then the files that are still open.
constexpr std::chrono::seconds kUnmountTimeout(300);
constexpr std::chrono::seconds kExitTimeout(40);
constexpr std::chrono::seconds kSocketTimeout(2);

void DetachEverywhere(const DataDirectory& data) {
  MountTable(data).ForEachNamespace([](const MountTable& table) { table.DetachAll(); });
}

// Empty if no worker answers.
std::optional<UnmountReply> AskToUnmount(const DataDirectory& data) {
  // The long wait is only for a daemon that is known to be awake.
  if (!AskDaemon(data, ToJson(Request{Request::kOptions}))) return std::nullopt;
  const std::optional<DaemonClient> daemon = DaemonClient::Connect(data);
  const auto answer = daemon ? daemon->Ask(Request::kUnmount, kUnmountTimeout) : std::nullopt;
  if (!answer) return std::nullopt;
  const auto reply = FromJson<UnmountReply>(*answer);
  if (!reply.detached) DetachEverywhere(data);
  return reply;
}

void RequireNoMountsLeft(const DataDirectory& data) {
  const std::vector<pid_t> holders = MountTable(data).Holders();
  if (holders.empty()) return;
  throw Problem(
      fmt::format("dead mounts over \"{}\" remain in another mount namespace", data.path),
      fmt::format("PID {} has them, and cannot reach the files beneath.", holders.front()),
      geteuid() != 0 ? "Run this as root." : "A user namespace has them locked. End that process.");
}

void VoidState(const DataDirectory& data) {
  const AsOwner as_owner(data);
  const std::unique_ptr<Disk> disk = MakePoolDisk();
  const EngineSettings settings;
  const StateFolder state(OpenLinuxDirectory(data.PathOf("global")), *disk, {}, settings);
  state.Void();
  state.SyncVoid();
}

}  // namespace

bool ClearDeadMounts(const DataDirectory& data) {
  DaemonHistory::Settle(data);
  bool any = false;
  MountTable(data).ForEachNamespace([&](const MountTable& table) {
    if (!table.HasAny()) return;
    if (!std::exchange(any, true) && MakeLinuxServers(data)->Find()) VoidState(data);
    table.SyncAndAbortAll();
  });
  return any;
}

Unmounted Unmount(const DataDirectory& data) {
  RequireRootOrOwner(data);
  Descriptor lock = TryDaemonLock(data);
  const bool had_daemon = !lock;
  std::optional<UnmountReply> reply;
  const auto has_ended = [&] { return static_cast<bool>(lock = TryDaemonLock(data)); };
  const auto has_answered = [&] { return has_ended() || (reply = AskToUnmount(data)); };
  if (had_daemon && !AwaitDaemon(kSocketTimeout, has_answered)) {
    // It cannot be reached. With no server nothing is deferred, so it
    // is safe to detach first, and the daemon stops when it notices.
    if (!MakeLinuxServers(data)->Find()) DetachEverywhere(data);
  }
  // One that has detached no longer listens, so one that does is a later one, which must stay.
  const auto has_gone = [&] {
    if (!reply) return has_answered() && lock;
    return has_ended() || (reply->detached && DaemonClient::Connect(data));
  };
  if (!lock && !AwaitDaemon(kExitTimeout, has_gone)) {
    throw Problem(fmt::format("the daemon for \"{}\" has not exited", data.path),
                  fmt::format("Its log is \"{}\".", DaemonLogPath(data)),
                  "If it cannot be reached from here, SIGTERM unmounts it just as safely.");
  }
  const bool cleared = lock && ClearDeadMounts(data);
  if (lock) RemoveStaleSocket(data);
  if (reply && !reply->failure.empty()) {
    throw Problem("unmounted, but the last sync failed", reply->failure + ".",
                  "Check the disk. The server will replay the missing changes from its WAL.");
  }
  if (lock) RequireNoMountsLeft(data);
  if (cleared) return Unmounted::kDeadMounts;
  return had_daemon ? Unmounted::kByDaemon : Unmounted::kNothingMounted;
}

}  // namespace clogfs
