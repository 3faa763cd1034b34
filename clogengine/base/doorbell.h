#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace clogfs {

// Cuts waits short. Count the rings, look at what you wait for, and then wait: no ring is missed.
class Doorbell {
 public:
  void Ring() {
    const std::lock_guard lock(mutex_);
    ++rings_;
    rung_.notify_all();
  }

  uint64_t Rings() const {
    const std::lock_guard lock(mutex_);
    return rings_;
  }

  void Wait(uint64_t rings_counted, std::chrono::steady_clock::duration timeout) const {
    std::unique_lock lock(mutex_);
    rung_.wait_for(lock, timeout, [&] { return rings_ != rings_counted; });
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable rung_;
  uint64_t rings_ = 0;
};

}  // namespace clogfs
