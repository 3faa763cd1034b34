#include "fusefs/ipc/control_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {
namespace {

// WAL-G fails on a socket, unless it has exactly this name. Other tools skip it as a prefix. It is
// not in the state folder, because pg_rewind cannot empty a folder that holds one.
constexpr const char* kSocketName = "pgsql_tmp";

Descriptor OpenGlobal(const DataDirectory& data) {
  const std::string path = data.PathOf("global");
  return Descriptor(Checked(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "open", path));
}

Descriptor NewSocket() {
  return Descriptor(Checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "create a socket"));
}

// Through /proc, because a data directory's path may be longer than a socket's can be.
std::string FileAddress(const Descriptor& global) { return global.ProcPath() + "/" + kSocketName; }
std::string AbstractAddress(const DataDirectory& data) { return '\0' + MountSourceOf(data); }

int WithAddress(int (*call)(int, const sockaddr*, socklen_t), const Descriptor& socket,
                const std::string& name) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t size = name.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + size);
}

bool PeerIsRootOr(uid_t user, const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == user);
}

}  // namespace

Descriptor ListenAtAbstractAddress(const DataDirectory& data) {
  const AsOwner as_owner(data);  // In a user namespace, no client could tell who its root is.
  Descriptor socket = NewSocket();
  const bool listens =
      WithAddress(bind, socket, AbstractAddress(data)) == 0 && listen(socket.get(), SOMAXCONN) == 0;
  return listens ? std::move(socket) : Descriptor();
}

ControlListener::ControlListener(const Descriptor& global, const Descriptor& abstract)
    : global_(global), abstract_(abstract) {
  try {
    Listen();
  } catch (const std::system_error&) {
    // Repair says why, once there is a log.
  }
}

void ControlListener::Listen() {
  file_.Close();
  unlinkat(global_.get(), kSocketName, 0);
  Descriptor socket = NewSocket();
  Checked(WithAddress(bind, socket, FileAddress(global_)), "create the socket",
          std::string("global/") + kSocketName);
  Checked(listen(socket.get(), SOMAXCONN), "listen on", kSocketName);
  file_ = std::move(socket);
}

void ControlListener::Repair() {
  if (!file_ || (faccessat(global_.get(), kSocketName, F_OK, 0) != 0 && errno == ENOENT)) Listen();
}

void ControlListener::RemoveFile() {
  if (file_) unlinkat(global_.get(), kSocketName, 0);
  file_.Close();
}

void ControlListener::Remove() {
  RemoveFile();
  shutdown(abstract_.get(), SHUT_RDWR);
}

std::optional<Channel> ControlListener::Accept(int fd) {
  Descriptor client(accept4(fd, nullptr, nullptr, SOCK_CLOEXEC));
  if (!PeerIsRootOr(geteuid(), client)) return std::nullopt;
  return Channel(std::move(client));
}

void RemoveStaleSocket(const DataDirectory& data) {
  const AsOwner as_owner(data);
  unlinkat(OpenGlobal(data).get(), kSocketName, 0);
}

std::optional<Channel> ConnectToDaemon(const DataDirectory& data) {
  const AsOwner as_owner(data);
  Descriptor socket = NewSocket();
  if (WithAddress(connect, socket, FileAddress(OpenGlobal(data))) == 0) {
    return Channel(std::move(socket));
  }
  const int error = errno;
  // A stranger's socket could keep a connect waiting.
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  if (WithAddress(connect, socket, AbstractAddress(data)) == 0 &&
      PeerIsRootOr(data.owner, socket)) {
    fcntl(socket.get(), F_SETFL, 0);
    return Channel(std::move(socket));
  }
  // A copy that was made read-only may include the socket's name.
  if (error == ENOENT || error == ECONNREFUSED || error == EACCES || error == EROFS) {
    return std::nullopt;
  }
  ThrowErrno(error, "connect to", data.PathOf("global/") + kSocketName);
}

}  // namespace clogfs
