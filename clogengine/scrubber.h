// Goes over every segment at a limited rate: at mount, after each adoption, and then at intervals.
// This is also what fills the catalog, so mounting takes no longer for a large cluster.

#pragma once

#include <atomic>
#include <vector>

#include "clogengine/segment_store.h"

namespace clogfs {

// The files in the native directories that are named as segments.
std::vector<SegmentId> ListSegments(NativeDirectories& natives);

class Scrubber {
 public:
  Scrubber(NativeDirectories& natives, SegmentStore& segments, const ServerTracker& servers,
           Clock& clock, const EngineSettings& settings)
      : natives_(natives),
        segments_(segments),
        servers_(servers),
        clock_(clock),
        settings_(settings) {}

  // Scrubs as much as the rate allows by now. Returns true in the middle of a pass.
  bool Step(const SecondCopy& copy);
  // Drops the pass under way, and makes a new one due.
  void Restart();

  uint64_t passes() const { return passes_; }

 private:
  void BeginPass(const SecondCopy& copy);

  NativeDirectories& natives_;
  SegmentStore& segments_;
  const ServerTracker& servers_;
  Clock& clock_;
  const EngineSettings& settings_;

  std::vector<SegmentId> remaining_;  // Taken from the back.
  bool in_pass_ = false;
  Clock::Instant next_pass_;
  Clock::Instant paid_until_;  // When the bytes read so far are within the rate.
  std::atomic<uint64_t> passes_ = 0;
};

}  // namespace clogfs
