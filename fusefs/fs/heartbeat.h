// How the keeper tells a worker that hangs from one that is idle, or that waits for a slow disk.

#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

namespace clogfs {

// The keeper counts its own looks and not the time, so a machine that was paused loses no worker.
inline constexpr int kLooksInAHang = 4;

// In the worker: beats from now on, unless the process is frozen or a request is stuck.
void StartHeartbeat(std::atomic<uint64_t>& heartbeat, std::chrono::milliseconds hang_timeout);

// Spans a thread's work on a request.
class Answering {
 public:
  Answering();
  Answering(const Answering&) = delete;
  Answering& operator=(const Answering&) = delete;
  ~Answering();
};

// In the keeper.
class HeartbeatWatch {
 public:
  HeartbeatWatch(const std::atomic<uint64_t>& heartbeat, std::chrono::milliseconds hang_timeout)
      : heartbeat_(heartbeat), interval_(hang_timeout / kLooksInAHang) {}

  // Call Stopped at least this often.
  std::chrono::milliseconds interval() const { return interval_; }

  bool Stopped() {
    const auto now = std::chrono::steady_clock::now();
    if (now >= last_look_ + interval_) {
      last_look_ = now;
      const uint64_t beats = heartbeat_;
      silent_looks_ = std::exchange(beats_, beats) == beats ? silent_looks_ + 1 : 0;
    }
    return silent_looks_ >= kLooksInAHang;
  }

 private:
  const std::atomic<uint64_t>& heartbeat_;
  const std::chrono::milliseconds interval_;
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  uint64_t beats_ = 0;
  int silent_looks_ = 0;
};

}  // namespace clogfs
