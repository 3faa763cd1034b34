#pragma once

#include <csignal>

#include "iosched/descriptor.h"

namespace clogfs {

// From a worker to the one before it.
inline constexpr int kMakeWaySignal = SIGUSR2;

// Blocks that, and SIGTERM, SIGINT and SIGHUP, which ask for an unmount. That holds in this thread
// and in the threads and processes that it then starts. They are offered through a descriptor.
class DaemonSignals {
 public:
  DaemonSignals();

  int fd() const { return fd_.get(); }
  // Call when the descriptor is readable.
  int Take() const;

 private:
  Descriptor fd_;
};

}  // namespace clogfs
