// Drops the kernel's caches from threads that hold no lock. The kernel takes a directory's and a
// page's locks to do it, and holds those same locks while it waits for our replies.
//
// It cannot be killed while it waits for one. So the notices are sent from a process of their own,
// which can outlive a worker and go on once the next one has replied.

#pragma once

#include <fuse_lowlevel.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "clogengine/host/surroundings.h"
#include "clogengine/pg/segment.h"
#include "fusefs/fs/node_table.h"

namespace clogfs {

class CacheDropper final : public KernelCache {
 public:
  CacheDropper()
      : names_thread_([this](const std::stop_token& stop) { DropNames(stop); }),
        pages_thread_([this](const std::stop_token& stop) { DropPages(stop); }) {}

  // Call for each mounted directory, before the first drop.
  void Add(Slru slru, fuse_session* session, const NodeTable& nodes);

  void StartDropping() override;
  // Only the directory's own attributes, and the files in it that have these names.
  void StartDropping(Slru slru, const std::set<std::string>& names);
  void WaitUntilDropped() override;

  // Returns at once, and calls `then` when the file's pages are gone. That takes no directory's
  // lock and waits behind nothing that does, so `then` may be the answer to a LOOKUP.
  void DropPagesThen(Slru slru, NodeId node, std::function<void()> then);

 private:
  struct Mount {
    fuse_session* session;
    const NodeTable* nodes;
  };
  struct PagesJob {
    fuse_session* session;
    NodeId node;
    std::function<void()> then;
  };

  void DropNames(const std::stop_token& stop);
  void DropPages(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<Slru, Mount> mounts_;
  uint64_t asked_ = 0;  // For everything.
  uint64_t done_ = 0;
  std::map<Slru, std::set<std::string>> names_;
  std::deque<PagesJob> pages_jobs_;
  std::jthread names_thread_;
  std::jthread pages_thread_;
};

}  // namespace clogfs
