#include "fusefs/fs/fsync_queue.h"

#include <algorithm>
#include <utility>

#include "fusefs/fs/heartbeat.h"
#include "fusefs/fs/replies.h"

namespace clogfs {
namespace {

constexpr std::chrono::nanoseconds kLongestGathering = std::chrono::milliseconds(2);

}  // namespace

void FsyncQueue::ReplyAfter(SyncAction action, Reply reply) {
  // After the first of a checkpoint's fsyncs, this is the usual case.
  if (engine_.IsDurable(action)) return reply(0);
  Waiting waiting{action, std::move(reply), Session::ParkRequest()};
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(waiting));
  ++unanswered_;
  const bool wakes = waiting_.size() == awaited_;
  lock.unlock();
  if (wakes) arrived_.notify_one();
}

int FsyncQueue::SyncFor(const std::vector<Waiting>& requests) try {
  const Answering watched;
  engine_.Sync(std::ranges::max_element(requests, {}, &Waiting::action)->action);
  return 0;
} catch (const std::exception& error) {
  return ErrnoFor(error);
}

void FsyncQueue::Run(const std::stop_token& stop) {
  using std::chrono::steady_clock;
  pthread_setname_np(pthread_self(), "fsyncs");
  const auto all_arrived = [this] { return waiting_.size() >= awaited_; };
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, stop, all_arrived)) {
    const std::vector<Waiting> requests = std::exchange(waiting_, {});
    lock.unlock();
    const steady_clock::time_point start = steady_clock::now();
    const int result = SyncFor(requests);
    const steady_clock::duration took = steady_clock::now() - start;
    lock.lock();
    // Steady callers would split into two groups, each of which waits out the other's sync. So
    // those who are answered now get a moment to come back.
    awaited_ = waiting_.size() + requests.size();
    lock.unlock();
    for (const Waiting& request : requests) request.reply(result);
    unanswered_ -= requests.size();
    lock.lock();
    arrived_.wait_for(lock, stop, std::min(took / 2, kLongestGathering), all_arrived);
    awaited_ = 1;
  }
}

}  // namespace clogfs
