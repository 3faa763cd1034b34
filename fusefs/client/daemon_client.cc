#include "fusefs/client/daemon_client.h"

#include <fmt/format.h>

#include <iostream>
#include <thread>

#include "fusefs/ipc/control_socket.h"
#include "fusefs/report/daemon_log.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kSilentWait(2);

void SayWaiting(std::string_view for_what, std::chrono::seconds patience) {
  std::cerr << fmt::format("clogfs: waiting up to {} s for the daemon {}\n", patience.count(),
                           for_what);
}

}  // namespace

std::optional<DaemonClient> DaemonClient::Connect(const DataDirectory& data) {
  std::optional<Channel> channel = ConnectToDaemon(data);
  if (!channel) return std::nullopt;
  return DaemonClient(data, std::move(*channel));
}

std::optional<Json> DaemonClient::Ask(const Json& request, std::chrono::seconds patience,
                                      int enclosed_fd) const {
  channel_.Send(request, enclosed_fd);
  if (!channel_.Await(std::min(patience, kSilentWait))) {
    if (patience > kSilentWait) SayWaiting("to answer", patience);
    if (patience <= kSilentWait || !channel_.Await(patience - kSilentWait)) {
      throw Problem(fmt::format("the daemon for \"{}\" does not answer", data_.path),
                    fmt::format("It may be stopped, or waiting for the disk. Its log is \"{}\".",
                                DaemonLogPath(data_)),
                    "If \"ps\" shows its processes in state T, send them SIGCONT.");
    }
  }
  return channel_.Receive({});
}

std::optional<Json> AskDaemon(const DataDirectory& data, const Json& request,
                              std::chrono::seconds patience) {
  constexpr int kMostWorkers = 20;
  for (int worker = 0; worker < kMostWorkers; ++worker) {
    const std::optional<DaemonClient> daemon = DaemonClient::Connect(data);
    if (!daemon) break;
    if (std::optional<Json> reply = daemon->Ask(request, patience)) return reply;
  }
  return std::nullopt;
}

// Linux has no event for a flock that is let go, short of taking it and so keeping others out.
bool AwaitDaemon(std::chrono::seconds patience, const std::function<bool()>& done) {
  const auto start = std::chrono::steady_clock::now();
  for (bool said = false; !done();) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited >= patience) return false;
    if (waited >= kSilentWait && !std::exchange(said, true))
      SayWaiting("to start or end", patience);
    std::this_thread::sleep_for(std::chrono::milliseconds(2) + waited / 20);
  }
  return true;
}

}  // namespace clogfs
