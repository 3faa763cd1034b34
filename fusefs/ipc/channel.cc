#include "fusefs/ipc/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr size_t kMostMessageBytes = 64 * kKiB;
constexpr int kMostMessageDepth = 8;

bool WithinDepth(int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
  return depth <= kMostMessageDepth;
}

struct Envelope {
  explicit Envelope(std::string& text) : body{text.data(), text.size()} {}

  Channel::Enclosures Enclosures() {
    Channel::Enclosures enclosed;
    for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr;
         part = CMSG_NXTHDR(&header, part)) {
      const ByteView data(reinterpret_cast<char*>(CMSG_DATA(part)), part->cmsg_len - CMSG_LEN(0));
      if (part->cmsg_type == SCM_CREDENTIALS) enclosed.sender = GetAt<ucred>(data, 0).uid;
      for (size_t at = 0; part->cmsg_type == SCM_RIGHTS && at < data.size(); at += sizeof(int)) {
        enclosed.file = Descriptor(GetAt<int>(data, at));
      }
    }
    return enclosed;
  }

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(ucred))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

std::string JsonText(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::pair<Channel, Channel> Channel::Pair() {
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "create a socket");
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

void Channel::Send(const Json& message, int enclosed_fd) const {
  std::string text = JsonText(message);
  Envelope envelope(text);
  envelope.header.msg_controllen = enclosed_fd >= 0 ? CMSG_SPACE(sizeof enclosed_fd) : 0;
  if (cmsghdr* part = CMSG_FIRSTHDR(&envelope.header)) {
    *part = {CMSG_LEN(sizeof enclosed_fd), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(part), &enclosed_fd, sizeof enclosed_fd);
  }
  sendmsg(fd(), &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Channel::SendProblem(const Problem& problem) const {
  Send({{"error", problem.what()},
        {"detail", problem.detail()},
        {"hint", problem.hint()},
        {"kind", problem.kind()}});
}

bool Channel::Await(std::chrono::milliseconds timeout) const {
  pollfd readable{fd(), POLLIN, 0};
  return poll(&readable, 1, static_cast<int>(timeout.count())) > 0;
}

pid_t Channel::Maker() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  Checked(getsockopt(fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "ask who made a socket");
  return peer.pid;
}

void Channel::AskWhoSends() const {
  const int on = 1;
  Checked(setsockopt(fd(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "ask who a client is");
}

std::optional<Json> Channel::Receive(std::chrono::milliseconds timeout,
                                     Enclosures* enclosed) const {
  if (!Await(timeout)) return std::nullopt;
  std::string text(kMostMessageBytes, '\0');
  Envelope envelope(text);
  // With no room for them, the kernel closes any descriptors that were sent.
  if (enclosed == nullptr) envelope.header.msg_controllen = 0;
  const ssize_t size = recvmsg(fd(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (size > 0 && enclosed != nullptr) *enclosed = envelope.Enclosures();
  if (size <= 0) return std::nullopt;
  text.resize(size);

  Json message = Json::parse(text, WithinDepth, false);
  if (!message.is_object()) throw Problem("received a message that is not a JSON object");
  if (!message.contains("error")) return message;
  throw Problem(message.value("error", ""), message.value("detail", ""), message.value("hint", ""),
                message.value("kind", Problem::Kind::kFailed));
}

}  // namespace clogfs
