#include "rig/wire.h"

#include <endian.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "clogengine/base/encoding.h"

namespace clogfs::rig {
namespace {

constexpr size_t kLengthBytes = sizeof(uint32_t);

// `call` is bind or connect.
Descriptor SocketIn(const std::filesystem::path& folder, decltype(connect) call,
                    std::string_view action) {
  const std::string path = folder / (std::string(".s.PGSQL.") + kPort);
  sockaddr_un address{AF_UNIX};
  if (path.size() >= sizeof address.sun_path) ThrowErrno(ENAMETOOLONG, action, path);
  path.copy(address.sun_path, path.size());
  Descriptor end(Checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  Checked(call(end.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), action, path);
  return end;
}

}  // namespace

Wire Wire::ConnectTo(const std::filesystem::path& socket_folder) {
  return Wire(SocketIn(socket_folder, connect, "connect to"));
}

Descriptor Wire::ListenIn(const std::filesystem::path& socket_folder) {
  Descriptor listener = SocketIn(socket_folder, bind, "listen at");
  Checked(listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

void Wire::Send(const Message& message) const {
  Bytes framed(message.type == Message::kStartup ? 0 : 1, message.type);
  Put<uint32_t>(framed, htobe32(kLengthBytes + message.body.size()));
  framed += message.body;
  for (ByteView rest = framed; !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::optional<Message> Wire::Receive(std::chrono::milliseconds patience) {
  return ReceiveAfter(1, patience);
}

std::optional<Message> Wire::ReceiveStartup() { return ReceiveAfter(0, kForever); }

std::optional<Message> Wire::ReceiveAfter(size_t type_bytes, std::chrono::milliseconds patience) {
  if (!Fill(type_bytes + kLengthBytes, patience)) return std::nullopt;
  const size_t length = be32toh(GetAt<uint32_t>(received_, taken_ + type_bytes));
  if (length < kLengthBytes || !Fill(type_bytes + length, patience)) return std::nullopt;
  Message message{type_bytes > 0 ? received_[taken_] : Message::kStartup,
                  received_.substr(taken_ + type_bytes + kLengthBytes, length - kLengthBytes)};
  taken_ += type_bytes + length;
  return message;
}

bool Wire::Fill(size_t bytes, std::chrono::milliseconds patience) {
  while (received_.size() - taken_ < bytes) {
    received_.erase(0, std::exchange(taken_, 0));
    pollfd readable{socket_.get(), POLLIN, 0};
    if (poll(&readable, 1, static_cast<int>(patience.count())) == 0)
      ThrowErrno(ETIMEDOUT, "get an answer");
    std::array<char, 16 * kKiB> part;
    const ssize_t size = recv(socket_.get(), part.data(), part.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN)) return false;
    received_.append(part.data(), std::max<ssize_t>(size, 0));
  }
  return true;
}

bool Wire::OtherEndHasGone() const {
  pollfd gone{socket_.get(), POLLRDHUP, 0};
  return poll(&gone, 1, 0) > 0;
}

void Wire::Finish() const { shutdown(socket_.get(), SHUT_WR); }

std::string TakeString(ByteView& body) {
  std::string text(body.substr(0, body.find('\0')));
  body.remove_prefix(std::min(body.size(), text.size() + 1));
  return text;
}

}  // namespace clogfs::rig
