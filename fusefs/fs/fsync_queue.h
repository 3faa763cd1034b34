// Answers the requests that wait for a sync, from a thread of its own. However many wait, the
// sessions' threads stay free for writes, reads and deferred fsyncs.

#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "clogengine/engine.h"
#include "fusefs/fs/session.h"

namespace clogfs {

class FsyncQueue {
 public:
  using Reply = std::function<void(int error)>;

  explicit FsyncQueue(Engine& engine)
      : engine_(engine), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // For a handler. `reply` gets the result of a sync that begins after this call.
  void ReplyAfter(SyncAction action, Reply reply);
  // For the rare request that must do more than that before it replies.
  void Barrier() { engine_.Barrier(); }
  bool Busy() const { return unanswered_ > 0; }

 private:
  struct Waiting {
    SyncAction action;
    Reply reply;
    RequestSlots::Ticket ticket;
  };

  void Run(const std::stop_token& stop);
  int SyncFor(const std::vector<Waiting>& requests);

  Engine& engine_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<Waiting> waiting_;
  size_t awaited_ = 1;  // How many requests the thread wants to be woken for.
  std::atomic<size_t> unanswered_ = 0;
  std::jthread thread_;
};

}  // namespace clogfs
