// What an engine must know of the one before it to take over under a live server. It lies in memory
// that outlives a worker, so each field must make sense whenever the worker dies. A mount starts
// with a new one.

#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace clogfs {

struct Handover {
  static constexpr pid_t kAtRest = -1;

  std::atomic<pid_t> gated_server = 0;  // Its postmaster, kAtRest, or 0 for none.
  std::atomic<bool> server_wrote_control = false;
  // Changes since the last good barrier may be missing from the log.
  std::atomic<bool> unlogged_changes = false;
  // A log that cannot be read this far is older than the native files.
  std::atomic<uint64_t> log_end = 0;
  // A good barrier has covered the native writes of all records up to here.
  std::atomic<uint64_t> log_settled = 0;
  // A worker has got as far as serving, so the next one does not come with the mount.
  std::atomic<bool> mounted = false;
  std::atomic<bool> provisional = false;  // See EngineState.
};

}  // namespace clogfs
