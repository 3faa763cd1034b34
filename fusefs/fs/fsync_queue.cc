#include "fusefs/fs/fsync_queue.h"

#include <utility>

#include "fusefs/fs/heartbeat.h"
#include "fusefs/fs/replies.h"

namespace clogfs {

void FsyncQueue::ReplyAfterBarrier(fuse_req_t request, Event event) {
  // After the first of a checkpoint's fsyncs, this is the usual case.
  if (engine_.AllDurable()) {
    activity_.End(std::move(event));
    fuse_reply_err(request, 0);
    return;
  }
  Waiting waiting{request, std::move(event), Session::ParkRequest()};
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(waiting));
    ++unanswered_;
  }
  arrived_.notify_one();
}

void FsyncQueue::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "fsyncs");
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
    auto requests = std::exchange(waiting_, {});
    lock.unlock();
    int result = 0;
    try {
      const Answering watched;
      engine_.Barrier();
    } catch (const std::exception& error) {
      result = ErrnoFor(error);
    }
    for (auto& [request, event, ticket] : requests) {
      activity_.End(std::move(event), result);
      fuse_reply_err(request, result);
    }
    unanswered_ -= requests.size();
    lock.lock();
  }
}

}  // namespace clogfs
