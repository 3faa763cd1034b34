// Drops the kernel's caches from a thread that holds no lock. The kernel takes a directory's and a
// page's locks to do it, and holds those same locks while it waits for our replies.
//
// It cannot be killed while it waits for one. So the notices are sent from a process of their own,
// which can outlive a worker and go on once the next one has replied.

#pragma once

#include <fuse_lowlevel.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "clogengine/surroundings.h"
#include "fusefs/node_table.h"

namespace clogfs {

class CacheDropper final : public KernelCache {
 public:
  CacheDropper() : thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Call for each mounted directory, before the first drop.
  void Add(fuse_session* session, const NodeTable& nodes) { mounts_.emplace_back(session, &nodes); }

  void StartDropping() override;
  void WaitUntilDropped() override;

 private:
  void Run(const std::stop_token& stop);

  std::vector<std::pair<fuse_session*, const NodeTable*>> mounts_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t asked_ = 0;
  uint64_t done_ = 0;
  std::jthread thread_;
};

}  // namespace clogfs
