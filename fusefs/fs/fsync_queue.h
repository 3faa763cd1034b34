// Answers the fsyncs that need a barrier, from a thread of its own. However many wait, the
// sessions' threads stay free for writes, reads and deferred fsyncs.

#pragma once

#include <fuse_lowlevel.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "clogengine/engine.h"
#include "fusefs/fs/session.h"
#include "fusefs/report/activity.h"

namespace clogfs {

class FsyncQueue {
 public:
  FsyncQueue(Engine& engine, Activity& activity)
      : engine_(engine),
        activity_(activity),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // For a handler. Replies with the result of a barrier that begins after this call.
  void ReplyAfterBarrier(fuse_req_t request, Event event);
  // For the rare request that must do more than that before it replies.
  void Barrier() { engine_.Barrier(); }
  bool Busy() const { return unanswered_ > 0; }

 private:
  struct Waiting {
    fuse_req_t request;
    Event event;
    RequestSlots::Ticket ticket;
  };

  void Run(const std::stop_token& stop);

  Engine& engine_;
  Activity& activity_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<Waiting> waiting_;
  std::atomic<size_t> unanswered_ = 0;
  std::jthread thread_;
};

}  // namespace clogfs
