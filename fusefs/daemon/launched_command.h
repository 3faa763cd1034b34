// What a daemon ends with: the command of `clogfs run` and the server that it starts, or the server
// that `clogfs attach` or `clogfs watch` found.
#pragma once

#include <chrono>
#include <optional>

#include "clogengine/host/process_watch.h"
#include "clogengine/host/surroundings.h"

namespace clogfs {

struct LaunchedCommand {
  // Readable when HasLeft should be asked again, as it also should be now and then.
  int fd() const { return deadline ? offspring.get() : awaited.descriptor().get(); }
  // `gated_server` is the handover's.
  bool HasLeft(Servers& servers, pid_t gated_server);

  ProcessWatch awaited;
  Descriptor offspring;  // The reading end of a pipe whose other end the command inherits.
  std::optional<std::chrono::steady_clock::time_point> deadline;  // For a server to show up.
};
void Fields(LaunchedCommand& launched, const auto& field) {
  field("awaited", launched.awaited.descriptor());
  field("offspring", launched.offspring);
}

}  // namespace clogfs
