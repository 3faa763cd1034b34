#include "fusefs/ipc/control_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <random>

#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {
namespace {

// WAL-G fails on a socket, unless it has exactly this name. Other tools skip it as a prefix.
constexpr const char* kSocketName = "pgsql_tmp";
// A worker with no inotify looks once a second.
constexpr std::chrono::milliseconds kCallbackTimeout(2500);
constexpr int kCallbackPollMs = 10;
constexpr off_t kFirstAddress = 1;

// A lock's start and length.
struct Announcement {
  off_t network = 0;  // The namespace's inode number.
  off_t address = kFirstAddress;
};

off_t NetworkOf(const std::string& process) {
  FileStatus status{};
  return stat((process + "/ns/net").c_str(), &status) == 0 ? static_cast<off_t>(status.st_ino) : 0;
}

std::optional<Announcement> ReadAnnouncement(const Descriptor& global) {
  struct flock lock = {.l_type = F_WRLCK};
  if (fcntl(global.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return Announcement{lock.l_start, lock.l_len};
}

Descriptor OpenGlobal(const DataDirectory& data) {
  const AsOwner as_owner(data);
  const std::string path = data.PathOf("global");
  return Descriptor(Checked(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open", path));
}

// A stranger's socket could keep a blocking connect waiting.
Descriptor NewSocket() {
  return Descriptor(Checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                            "create a socket"));
}

// Through /proc, because a data directory's path may be longer than a socket's can be.
std::string FileAddress(const Descriptor& global) { return global.ProcPath() + "/" + kSocketName; }

std::string AbstractAddress(const DataDirectory& data, off_t number) {
  return '\0' + fmt::format("{}-{}", MountSourceOf(data), number);
}

int WithAddress(int (*call)(int, const sockaddr*, socklen_t), const Descriptor& socket,
                const std::string& name) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t size = name.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + size);
}

std::optional<Channel> IfPeerIsRootOr(uid_t user, Descriptor socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      (peer.uid != 0 && peer.uid != user)) {
    return std::nullopt;
  }
  fcntl(socket.get(), F_SETFL, 0);
  return Channel(std::move(socket));
}

std::optional<Channel> Connect(Descriptor socket, const std::string& address, uid_t user) {
  if (WithAddress(connect, socket, address) != 0) return std::nullopt;
  return IfPeerIsRootOr(user, std::move(socket));
}

std::optional<Channel> Accept(const Descriptor& socket, uid_t user) {
  return IfPeerIsRootOr(user, Descriptor(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

// 0 unless a socket has that name.
ino_t SocketFile(const Descriptor& global) {
  FileStatus status{};
  const bool found = fstatat(global.get(), kSocketName, &status, AT_SYMLINK_NOFOLLOW) == 0;
  return found && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// False if that namespace is out of our sight, or closed to us. Only the calling thread moves.
bool EnterNetwork(off_t network) {
  if (NetworkOf("/proc/thread-self") == network) return true;
  std::error_code ignored;
  for (const auto& process : std::filesystem::directory_iterator("/proc", ignored)) {
    if (NetworkOf(process.path()) != network) continue;
    const Descriptor there(open((process.path() / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
    if (there) return setns(there.get(), CLONE_NEWNET) == 0;
  }
  return false;
}

// A socket stays in the namespace of the thread that made it.
Descriptor NewSocketIn(off_t network) {
  if (NetworkOf("/proc/thread-self") == network) return NewSocket();
  return std::async(std::launch::async,
                    [&] { return EnterNetwork(network) ? NewSocket() : Descriptor(); })
      .get();
}

// The daemon removes the file, whether or not anyone still listens there.
std::optional<Channel> AwaitCallback(const Descriptor& global, uid_t owner) {
  const auto deadline = std::chrono::steady_clock::now() + kCallbackTimeout;
  Descriptor socket;
  ino_t ours = 0;
  while (std::chrono::steady_clock::now() < deadline && ReadAnnouncement(global)) {
    const bool is_taken = SocketFile(global) != 0;
    if (std::optional<Channel> daemon = Accept(socket, owner)) return daemon;
    if (!is_taken) {
      socket = NewSocket();
      if (WithAddress(bind, socket, FileAddress(global)) == 0) {
        listen(socket.get(), 1);
        ours = SocketFile(global);
        fchmodat(global.get(), kSocketName, 0700, 0);  // This is what wakes the daemon.
      } else if (errno == EADDRINUSE) {
        socket.Close();
      } else {
        break;
      }
    }
    pollfd call{socket.get(), POLLIN, 0};
    poll(&call, 1, kCallbackPollMs);
  }
  if (ours != 0 && SocketFile(global) == ours) unlinkat(global.get(), kSocketName, 0);
  return std::nullopt;
}

}  // namespace

Descriptor ListenAndAnnounce(const DataDirectory& data, const Descriptor& global) {
  Announcement announcement{NetworkOf("/proc/self")};
  const AsOwner as_owner(data);  // In a user namespace, no client could tell who its root is.
  Descriptor socket = NewSocket();
  while (WithAddress(bind, socket, AbstractAddress(data, announcement.address)) != 0) {
    if (errno != EADDRINUSE) return {};
    announcement.address = kFirstAddress + std::random_device()();
  }
  if (listen(socket.get(), SOMAXCONN) != 0) return {};
  const struct flock lock = {
      .l_type = F_RDLCK, .l_start = announcement.network, .l_len = announcement.address};
  fcntl(global.get(), F_OFD_SETLK, &lock);  // Without it, the first address is still found.
  return socket;
}

ControlListener::ControlListener(const Descriptor& global, const Descriptor& socket)
    : global_(global), socket_(socket), callbacks_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  inotify_add_watch(callbacks_.get(), global_.ProcPath().c_str(), IN_ATTRIB);
}

std::optional<Channel> ControlListener::Next() {
  std::array<char, 4096> events{};
  while (read(callbacks_.get(), events.data(), events.size()) > 0) {
  }
  if (SocketFile(global_) == 0) return Accept(socket_, geteuid());
  std::optional<Channel> client = Connect(NewSocket(), FileAddress(global_), geteuid());
  unlinkat(global_.get(), kSocketName, 0);
  return client ? std::move(client) : Accept(socket_, geteuid());
}

void ControlListener::Close() {
  const struct flock all = {.l_type = F_UNLCK};
  fcntl(global_.get(), F_OFD_SETLK, &all);
  shutdown(socket_.get(), SHUT_RDWR);
}

void RemoveStaleSocket(const DataDirectory& data) {
  const Descriptor global = OpenGlobal(data);
  const AsOwner as_owner(data);
  if (SocketFile(global) != 0) unlinkat(global.get(), kSocketName, 0);
}

bool DaemonIsAnnounced(const Descriptor& global) { return ReadAnnouncement(global).has_value(); }

bool DaemonIsAnnounced(const DataDirectory& data) { return DaemonIsAnnounced(OpenGlobal(data)); }

void MoveNextToDaemon(const DataDirectory& data) {
  if (const auto announced = ReadAnnouncement(OpenGlobal(data))) EnterNetwork(announced->network);
}

std::optional<Channel> ConnectToDaemon(const DataDirectory& data) {
  const Descriptor global = OpenGlobal(data);
  const std::optional<Announcement> announced = ReadAnnouncement(global);
  Descriptor socket = announced ? NewSocketIn(announced->network) : NewSocket();
  const AsOwner as_owner(data);
  const std::string address = AbstractAddress(data, announced.value_or(Announcement{}).address);
  if (std::optional<Channel> daemon = Connect(std::move(socket), address, data.owner))
    return daemon;
  return announced ? AwaitCallback(global, data.owner) : std::nullopt;
}

}  // namespace clogfs
