// The one way for a command to talk to a daemon. It never waits long without saying so.
#pragma once

#include <chrono>
#include <optional>

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/messages.h"

namespace clogfs {

class DaemonClient {
 public:
  // Empty if no daemon listens.
  static std::optional<DaemonClient> Connect(const DataDirectory& data);

  // Empty if the worker went away. Throws a Problem if the answer is one, or does not come in time.
  std::optional<Json> Ask(const Json& request, std::chrono::seconds patience,
                          int enclosed_fd = -1) const;
  std::optional<Json> Ask(const char* command, std::chrono::seconds patience) const {
    return Ask(ToJson(Request{command}), patience);
  }

  const Channel& channel() const { return channel_; }

 private:
  DaemonClient(DataDirectory data, Channel channel)
      : data_(std::move(data)), channel_(std::move(channel)) {}

  DataDirectory data_;
  Channel channel_;
};

// Long enough for the keeper to replace a frozen worker, at its default.
inline constexpr std::chrono::seconds kUsualPatience(20);

// Asks, and asks the next worker if this one goes away. Empty if no daemon listens.
std::optional<Json> AskDaemon(const DataDirectory& data, const Json& request,
                              std::chrono::seconds patience = kUsualPatience);

// For a daemon that holds its lock but does not listen, as when it starts or ends: calls `done` now
// and then. Returns false if the time runs out.
bool AwaitDaemon(std::chrono::seconds patience, const std::function<bool()>& done);

}  // namespace clogfs
