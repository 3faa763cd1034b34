#include "fusefs/fsync_queue.h"

#include "fusefs/replies.h"

namespace clogfs {

void FsyncQueue::ReplyAfterBarrier(fuse_req_t request) {
  // After the first of a checkpoint's fsyncs, this is the usual case.
  if (engine_.AllDurable()) {
    fuse_reply_err(request, 0);
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(request);
    ++unanswered_;
  }
  arrived_.notify_one();
}

void FsyncQueue::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
    const std::vector<fuse_req_t> requests = std::exchange(waiting_, {});
    lock.unlock();
    int result = 0;
    try {
      engine_.Barrier();
    } catch (const std::exception& error) {
      result = ErrnoFor(error);
    }
    for (fuse_req_t request : requests) fuse_reply_err(request, result);
    unanswered_ -= requests.size();
    lock.lock();
  }
}

}  // namespace clogfs
