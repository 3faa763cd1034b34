#include "fusefs/client/unmount.h"

#include <fmt/core.h>

#include <filesystem>

#include "clogengine/host/linux_servers.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kExitTimeout(40);
constexpr std::chrono::seconds kSocketTimeout(2);

// Empty if the worker died.
std::optional<Json> AskToUnmount(const DataDirectory& data, const Channel& daemon) {
  daemon.Send({{"command", "unmount"}});
  std::optional<Json> reply = daemon.Receive(Channel::kForever);
  if (reply && !reply->value("detached", true)) MountTable(data).DetachAll();
  return reply;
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
  const MountTable table(data);
  const std::vector<VisibleMount> mounts = table.List();
  if (mounts.empty()) return false;
  // The pages whose fsyncs were deferred are hidden beneath the mounts, and must be durable before
  // a server can reach pg_control again.
  for (const VisibleMount& mount : mounts) {
    OpenLinuxDirectory(std::filesystem::path(mount.path).parent_path())->SyncFilesystem();
  }
  if (MakeLinuxServers(data)->Find()) VoidState(data);
  table.AbortAll([](const VisibleMount& mount) {
    // A directory that is a filesystem of its own comes within reach only now.
    std::error_code still_covered;
    if (!std::filesystem::is_directory(mount.path, still_covered)) return;
    OpenLinuxDirectory(mount.path)->SyncFilesystem();
  });
  return true;
}

Unmounted Unmount(const DataDirectory& data) {
  RequireRootOrOwner(data);
  SystemClock clock;
  Clock::Instant deadline = clock.Now() + kExitTimeout;
  const Clock::Instant socket_deadline = clock.Now() + kSocketTimeout;
  bool had_daemon = false;
  bool asked = false;
  std::optional<Json> reply;
  Descriptor lock;
  // A daemon that holds the lock and does not listen is just starting, or just ending.
  while (!(lock = TryDaemonLock(data))) {
    had_daemon = true;
    // One that has detached no longer listens, so this is a later one, which must stay.
    if (reply && reply->value("detached", true) && ConnectToDaemon(data)) break;
    if (const auto daemon = asked ? std::nullopt : ConnectToDaemon(data)) {
      reply = AskToUnmount(data, *daemon);
      asked = reply.has_value();
      deadline = clock.Now() + kExitTimeout;
    } else if (!asked && clock.Now() > socket_deadline && !MakeLinuxServers(data)->Find()) {
      // A resting daemon does not replace a deleted socket. With no server nothing is deferred, so
      // it is safe to detach first, and the daemon stops when it notices.
      MountTable(data).DetachAll();
      asked = true;
    }
    if (clock.Now() > deadline) {
      throw Problem(fmt::format("the daemon for \"{}\" has not exited", data.path),
                    fmt::format("Its log is \"{}\".", DaemonLogPath(data)),
                    "If its socket was deleted, SIGTERM unmounts it just as safely.");
    }
    clock.Sleep(std::chrono::milliseconds(2));
  }
  const bool cleared = lock && ClearDeadMounts(data);
  if (lock) RemoveStaleSocket(data);
  const std::string failure = reply ? reply->value("failure", "") : "";
  if (!failure.empty()) {
    throw Problem("unmounted, but the last barrier failed", failure + ".",
                  "Check the disk. The server will replay the missing changes from its WAL.");
  }
  if (cleared) return Unmounted::kDeadMounts;
  return had_daemon ? Unmounted::kByDaemon : Unmounted::kNothingMounted;
}

}  // namespace clogfs
