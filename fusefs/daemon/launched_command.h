// The command of `clogfs run` and the server that it starts. The mounts end when both have exited.

#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "clogengine/host/process_watch.h"
#include "clogengine/host/surroundings.h"

namespace clogfs {

class LaunchedCommand {
 public:
  // `offspring` is the reading end of a pipe whose other end the command inherits.
  LaunchedCommand(pid_t command, Descriptor offspring)
      : awaited_(command), offspring_(std::move(offspring)) {}

  // Readable when HasLeft should be asked again, as it also should be now and then.
  int fd() const { return deadline_ ? offspring_.get() : awaited_.descriptor().get(); }
  bool HasLeft(Servers& servers, bool a_server_has_run);

  std::vector<int> Descriptors() const { return {awaited_.descriptor().get(), offspring_.get()}; }

 private:
  ProcessWatch awaited_;
  Descriptor offspring_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;  // For a server to show up.
};

}  // namespace clogfs
