#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "clogengine/pg/segment.h"

namespace clogfs {

// One lock for each segment. It covers logging, writing, verifying, healing and first recording,
// so that none of them can put an older image over a newer one. Take two in ascending order.
class SegmentLocks {
 public:
  class Guard {
   public:
    Guard(SegmentLocks& locks, SegmentId segment) : locks_(&locks), segment_(segment) {
      std::unique_lock lock(locks.mutex_);
      locks.released_.wait(lock, [&] { return std::ranges::count(locks.held_, segment) == 0; });
      locks.held_.push_back(segment);
    }
    Guard(Guard&& other) noexcept
        : locks_(std::exchange(other.locks_, nullptr)), segment_(other.segment_) {}
    ~Guard() {
      if (locks_ == nullptr) return;
      const std::lock_guard lock(locks_->mutex_);
      std::erase(locks_->held_, segment_);
      locks_->released_.notify_all();
    }

   private:
    SegmentLocks* locks_;
    const SegmentId segment_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<SegmentId> held_;
};

}  // namespace clogfs
