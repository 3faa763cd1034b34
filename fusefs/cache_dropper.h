// Drops the kernel's caches from a thread that holds no lock. The kernel takes a directory's and a
// page's locks to do it, and holds those same locks while it waits for our replies.

#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "clogengine/surroundings.h"

namespace clogfs {

class CacheDropper final : public KernelCache {
 public:
  explicit CacheDropper(std::function<void()> drop)
      : drop_(std::move(drop)), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  void StartDropping() override;
  void WaitUntilDropped() override;

 private:
  void Run(const std::stop_token& stop);

  const std::function<void()> drop_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t asked_ = 0;
  uint64_t done_ = 0;
  std::jthread thread_;
};

}  // namespace clogfs
