#include "fusefs/cache_dropper.h"

namespace clogfs {

void CacheDropper::StartDropping() {
  const std::lock_guard lock(mutex_);
  ++asked_;
  changed_.notify_all();
}

void CacheDropper::WaitUntilDropped() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, asked = asked_] { return done_ >= asked; });
}

void CacheDropper::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return done_ < asked_; })) {
    const uint64_t asked = asked_;
    lock.unlock();
    drop_();
    lock.lock();
    done_ = asked;
    changed_.notify_all();
  }
}

}  // namespace clogfs
