#pragma once

#include "iosched/descriptor.h"

namespace clogfs {

// Blocks SIGTERM, SIGINT and SIGHUP, in this thread and in the threads and processes that it then
// starts, and offers them through a descriptor.
class StopSignals {
 public:
  StopSignals();

  int fd() const { return fd_.get(); }
  // Call when the descriptor is readable.
  void Consume() const;

 private:
  Descriptor fd_;
};

}  // namespace clogfs
