// The kernel locks a directory for as long as FUSE takes over its fsync. That holds up each new
// segment, and before Linux 6.12 each eviction, which opens with O_CREAT. It holds no lock while
// the directory is opened, so for the server the barrier runs then, and this remembers that it has.

#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

namespace clogfs {

class EarlyBarrier {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  void NoteDone(pid_t opener, uint64_t handle, Instant start) {
    const std::lock_guard lock(mutex_);
    handle_ = handle;
    start_ = start;
    opener_ = opener;
  }

  // What the opener itself changes before its fsync still needs a barrier.
  void NoteChangeBy(pid_t process) {
    if (opener_ == process) opener_ = 0;
  }

  // When the barrier began that stands for this fsync, if one does. It does so only once.
  std::optional<Instant> Take(pid_t caller, uint64_t handle) {
    const std::lock_guard lock(mutex_);
    if (handle != handle_ || opener_.exchange(0) != caller || caller == 0) return std::nullopt;
    return start_;
  }

 private:
  std::mutex mutex_;
  std::atomic<pid_t> opener_ = 0;
  uint64_t handle_ = 0;
  Instant start_;
};

}  // namespace clogfs
