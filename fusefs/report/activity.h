// Times the daemon's work, for the histograms and for the trace. While nobody traces, an event
// costs two readings of the clock and two atomic additions.

#pragma once

#include <system_error>

#include "fusefs/report/latency_histogram.h"
#include "fusefs/report/trace_feed.h"
#include "iosched/descriptor.h"

namespace clogfs {

class Activity {
 public:
  explicit Activity(PostgresVersion version) : trace_(version) {}

  // Call this before replying, so that whoever has the reply finds the event counted.
  void End(Event event, int error = 0) {
    event.duration = std::chrono::steady_clock::now() - event.start;
    event.error = error;
    latencies_[static_cast<size_t>(event.kind)].Add(event.duration);
    if (trace_.HasReaders() && event.kind != Event::Kind::kRead) trace_.Offer(std::move(event));
  }

  // Ends the event once `work` has returned or thrown.
  template <typename Work>
  void Time(Event event, Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      End(std::move(event), ErrnoOf(error));
      throw;
    }
    End(std::move(event));
  }

  const LatencyHistogram& latency(Event::Kind kind) const {
    return latencies_[static_cast<size_t>(kind)];
  }
  TraceFeed& trace() { return trace_; }

 private:
  std::array<LatencyHistogram, Event::kKinds> latencies_;
  TraceFeed trace_;
};

}  // namespace clogfs
