// Carries events to the readers of `clogfs trace`.
//
// Invariants:
// - A request's thread only appends to a queue of fixed size. It never formats, wakes a thread or
//   touches a socket, so no reader can make it wait.
// - Each event reaches each reader, or is counted in a "lost" number that does.
//
// A reader gets {"tracing": true}, then any number of {"lost": N, "lines": [...]}, and after an
// unmount {"lost": N, "unmounted": true}.

#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "fusefs/report/event.h"
#include "iosched/descriptor.h"

namespace clogfs {

class Channel;

class TraceFeed {
 public:
  explicit TraceFeed(PostgresVersion version) : version_(version) {}

  // Keeps a socket of its own to the client. Throws a Problem if there are too many.
  void AddReader(const Channel& client);
  // Sends what is queued, and tells the readers that the daemon has unmounted.
  void Finish();

  bool HasReaders() const { return has_readers_.load(std::memory_order_relaxed); }
  void Offer(Event event);

 private:
  struct Reader {
    Descriptor socket;
    uint64_t lost = 0;  // Since it was last told.
  };

  void RunWhileRead(const std::stop_token& stop);
  void Deliver();

  const PostgresVersion version_;
  std::atomic<bool> has_readers_ = false;

  std::mutex queue_mutex_;
  std::vector<Event> queue_;
  uint64_t overflow_ = 0;

  std::mutex readers_mutex_;  // Taken before the queue's.
  std::list<Reader> readers_;
  std::vector<Event> batch_;
  std::jthread thread_;
};

}  // namespace clogfs
