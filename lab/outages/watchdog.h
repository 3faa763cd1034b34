#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace clogfs::lab {

// Calls `bite`, on a thread of its own and at most once, if it goes unfed for too long.
class Watchdog {
 public:
  Watchdog(std::chrono::seconds patience, std::function<void()> bite)
      : thread_([this, patience, bite = std::move(bite)](const std::stop_token& stop) {
          std::unique_lock lock(mutex_);
          while (wake_.wait_for(lock, stop, patience, [this] { return fed_; })) fed_ = false;
          if (stop.stop_requested()) return;
          has_bitten_ = true;
          bite();
        }) {}

  void Feed() {
    const std::lock_guard lock(mutex_);
    fed_ = true;
    wake_.notify_one();
  }

  bool HasBitten() const {
    const std::lock_guard lock(mutex_);
    return has_bitten_;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  bool fed_ = false;
  bool has_bitten_ = false;
  std::jthread thread_;
};

}  // namespace clogfs::lab
