#include "fusefs/report/system_log.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include "fusefs/ipc/channel.h"
#include "fusefs/report/local_time.h"
#include "fusefs/report/one_line.h"

namespace clogfs {
namespace {

constexpr size_t kLongestMessage = 4096;

// Returns an errno, or 0. With a socket for each line, it does not matter if syslog has restarted.
int Deliver(int socket_type, const std::string& line) {
  const Descriptor out(socket(AF_UNIX, socket_type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_un address{AF_UNIX, "/dev/log"};
  const size_t size = line.size() + (socket_type == SOCK_STREAM ? 1 : 0);  // A NUL ends it there.
  const bool sent =
      out && connect(out.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      send(out.get(), line.c_str(), size, MSG_NOSIGNAL) >= 0;
  return sent ? 0 : errno;
}

// The journal shows a line that is not UTF-8 as "blob data".
std::string AsUtf8(const std::string& text) { return Json::parse(JsonText(text)); }

}  // namespace

SystemLog::SystemLog(const std::string& data_directory)
    : cluster_(fmt::format("{:?}", data_directory)) {}

bool SystemLog::Send(int severity, std::string_view message) {
  std::string line = fmt::format("<{}>{:%b %e %T} clogfs[{}]: {}: {}", LOG_DAEMON | severity,
                                 LocalTimeOf(std::time(nullptr)), getpid(), cluster_,
                                 AsUtf8(OneLine(message.substr(0, kLongestMessage))));
  if (left_out_ > 0) line += fmt::format(" ({} earlier line(s) did not reach syslog)", left_out_);
  int error = Deliver(SOCK_DGRAM, line);
  if (error == EPROTOTYPE) error = Deliver(SOCK_STREAM, line);
  left_out_ = error == 0 ? 0 : left_out_ + 1;
  return error == 0;
}

}  // namespace clogfs
