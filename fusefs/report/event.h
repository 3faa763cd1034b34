// One timed piece of the daemon's work, as the histograms and `clogfs trace` see it.

#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>

#include "clogengine/pg/segment.h"

namespace clogfs {

struct Event {
  enum class Kind {
    kRead,
    kWrite,
    kDeferredFsync,
    kFsync,  // One that waits for a barrier.
    kControlWrite,
    kControlFsync,
    kBarrier,
  };
  static constexpr size_t kKinds = static_cast<size_t>(Kind::kBarrier) + 1;

  Kind kind = Kind::kWrite;
  pid_t caller = 0;
  std::optional<Slru> slru;  // Empty for the gate and for barriers.
  std::string path;          // Within the mount, whose root is ".".
  uint64_t offset = 0;
  uint64_t size = 0;  // In bytes, or for a barrier, in files.
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::chrono::nanoseconds duration{};
  int error = 0;
};

}  // namespace clogfs
