#include "fusefs/ipc/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "iosched/bytes.h"

namespace clogfs {
namespace {

constexpr size_t kMostMessageBytes = 64 * kKiB;
constexpr int kMostMessageDepth = 8;

bool WithinDepth(int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
  return depth <= kMostMessageDepth;
}

}  // namespace

std::string JsonText(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::pair<Channel, Channel> Channel::Pair() {
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "create a socket");
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

void Channel::Send(const Json& message) const {
  const std::string text = JsonText(message);
  send(fd(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Channel::SendProblem(const Problem& problem) const {
  Send({{"error", problem.what()},
        {"detail", problem.detail()},
        {"hint", problem.hint()},
        {"kind", problem.kind()}});
}

std::optional<Json> Channel::Receive(std::chrono::milliseconds timeout) const {
  pollfd readable{fd(), POLLIN, 0};
  if (poll(&readable, 1, static_cast<int>(timeout.count())) <= 0) return std::nullopt;
  std::string text(kMostMessageBytes, '\0');
  const ssize_t size = recv(fd(), text.data(), text.size(), 0);
  if (size <= 0) return std::nullopt;
  text.resize(size);

  Json message = Json::parse(text, WithinDepth, false);
  if (!message.is_object()) throw Problem("received a message that is not a JSON object");
  if (!message.contains("error")) return message;
  throw Problem(message.value("error", ""), message.value("detail", ""), message.value("hint", ""),
                message.value("kind", Problem::Kind::kFailed));
}

}  // namespace clogfs
