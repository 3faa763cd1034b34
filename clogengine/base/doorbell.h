#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace clogfs {

// Cuts one thread's wait short. A ring while nobody waits cuts the next wait short.
class Doorbell {
 public:
  void Ring() {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(rung_, true)) changed_.notify_one();
  }

  void Wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [this] { return rung_; });
    rung_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

}  // namespace clogfs
