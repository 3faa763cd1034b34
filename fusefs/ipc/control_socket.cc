#include "fusefs/ipc/control_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fusefs/mounts/owner.h"

namespace clogfs {
namespace {

// WAL-G fails on a socket, unless it has exactly this name. Other tools skip it as a prefix.
constexpr const char* kSocketName = "pgsql_tmp";

Descriptor OpenGlobal(const DataDirectory& data) {
  const std::string path = data.PathOf("global");
  return Descriptor(Checked(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "open", path));
}

Descriptor NewSocket() {
  return Descriptor(Checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "create a socket"));
}

// Through /proc, because a data directory's path may be longer than a socket's can be.
int WithAddress(int (*call)(int, const sockaddr*, socklen_t), const Descriptor& socket,
                const Descriptor& global) {
  sockaddr_un address{AF_UNIX, {}};
  (global.ProcPath() + "/" + kSocketName).copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

ControlListener::ControlListener(const DataDirectory& data) : global_(OpenGlobal(data)) {
  Listen();
}

void ControlListener::Listen() {
  unlinkat(global_.get(), kSocketName, 0);
  Descriptor socket = NewSocket();
  Checked(WithAddress(bind, socket, global_), "create", std::string("global/") + kSocketName);
  Checked(listen(socket.get(), SOMAXCONN), "listen on", kSocketName);
  socket_ = std::move(socket);
}

void ControlListener::Repair() {
  if (faccessat(global_.get(), kSocketName, F_OK, 0) != 0 && errno == ENOENT) Listen();
}

void ControlListener::Remove() {
  if (socket_) unlinkat(global_.get(), kSocketName, 0);
  socket_.Close();
}

std::optional<Channel> ControlListener::Accept() const {
  Descriptor client(accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (peer.uid != 0 && peer.uid != geteuid()) return std::nullopt;
  return Channel(std::move(client));
}

void RemoveStaleSocket(const DataDirectory& data) {
  const AsOwner as_owner(data);
  unlinkat(OpenGlobal(data).get(), kSocketName, 0);
}

std::optional<Channel> ConnectToDaemon(const DataDirectory& data) {
  const AsOwner as_owner(data);
  Descriptor socket = NewSocket();
  const Descriptor global = OpenGlobal(data);
  if (WithAddress(connect, socket, global) == 0) return Channel(std::move(socket));
  const int error = errno;
  if (error == ENOENT || error == ECONNREFUSED) return std::nullopt;
  ThrowErrno(error, "connect to", data.PathOf("global/") + kSocketName);
}

}  // namespace clogfs
