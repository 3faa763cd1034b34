#include "fusefs/fs/heartbeat.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

namespace clogfs {
namespace {

using Instant = std::chrono::steady_clock::time_point;

// A request may rightly wait for a barrier, and a new worker would wait for the same disk.
constexpr int kHangsInAStuckRequest = 30;

// For each thread that answers requests, when it took the one that it is working on. Those threads
// outlive static destructors.
std::mutex threads_mutex;
auto& answering_since = *new std::list<std::atomic<Instant>>;

class ThreadsEntry {
 public:
  ThreadsEntry() {
    const std::lock_guard lock(threads_mutex);
    at_ = answering_since.emplace(answering_since.end(), Instant::max());
  }
  ThreadsEntry(const ThreadsEntry&) = delete;
  ThreadsEntry& operator=(const ThreadsEntry&) = delete;
  ~ThreadsEntry() {
    const std::lock_guard lock(threads_mutex);
    answering_since.erase(at_);
  }

  std::atomic<Instant>& since() const { return *at_; }

 private:
  std::list<std::atomic<Instant>>::iterator at_;
};

std::atomic<Instant>& ThisThreadsEntry() {
  thread_local const ThreadsEntry entry;
  return entry.since();
}

bool AnyAnswerBeganBefore(Instant limit) {
  const std::lock_guard lock(threads_mutex);
  return std::any_of(answering_since.begin(), answering_since.end(),
                     [&](const std::atomic<Instant>& since) { return since.load() < limit; });
}

}  // namespace

Answering::Answering() {
  ThisThreadsEntry().store(std::chrono::steady_clock::now(), std::memory_order_relaxed);
}

Answering::~Answering() { ThisThreadsEntry().store(Instant::max(), std::memory_order_relaxed); }

void StartHeartbeat(std::atomic<uint64_t>& heartbeat, std::chrono::milliseconds hang_timeout) {
  std::thread([&heartbeat, hang_timeout] {
    while (true) {
      const Instant now = std::chrono::steady_clock::now();
      if (!AnyAnswerBeganBefore(now - kHangsInAStuckRequest * hang_timeout)) ++heartbeat;
      std::this_thread::sleep_for(hang_timeout / (2 * kLooksInAHang));
    }
  }).detach();
}

}  // namespace clogfs
