// Goes over every segment at a limited rate: at mount, after each adoption, and then at intervals.
// This is also what fills the catalog, so that mounting need not.

#pragma once

#include <mutex>
#include <vector>

#include "clogengine/live/serving/left_out.h"
#include "clogengine/live/syncing/barriers.h"

namespace clogfs {

struct ScrubProgress {
  // Of the pass under way, or else of the last one.
  uint64_t segments_done = 0;
  uint64_t segments = 0;
  uint64_t passes = 0;
  std::optional<Clock::Date> last_pass_ended;
};

class Scrubber {
 public:
  Scrubber(Clock& clock, const EngineSettings& settings, const Lifecycle& lifecycle,
           SegmentFiles& files, Healer& healer, LeftOut& left_out, const Barriers& barriers)
      : clock_(clock),
        settings_(settings),
        lifecycle_(lifecycle),
        files_(files),
        healer_(healer),
        left_out_(left_out),
        barriers_(barriers) {}

  // Scrubs as much as the rate allows by now. Returns true in the middle of a pass.
  bool Step(const SecondCopy& copy);
  // Drops the pass under way, and makes a new one due.
  void Restart();

  ScrubProgress Progress() const;

 private:
  // Returns true if more may be waiting.
  bool RecordWhatWasLeftOut(const SecondCopy& copy);
  void BeginPass(const SecondCopy& copy);
  bool MustGiveWay(const SecondCopy& copy, Clock::Instant now) const;
  // Returns the number of bytes read.
  uint64_t Scrub(SegmentId segment);

  Clock& clock_;
  const EngineSettings& settings_;
  const Lifecycle& lifecycle_;
  SegmentFiles& files_;
  Healer& healer_;
  LeftOut& left_out_;
  const Barriers& barriers_;

  std::vector<SegmentId> remaining_;  // Taken from the back.
  uint64_t caught_up_with_ = 0;
  bool in_pass_ = false;
  Clock::Instant next_pass_;
  Clock::Instant paid_until_;  // When the bytes read so far are within the rate.
  Clock::Instant last_scrub_;

  mutable std::mutex progress_mutex_;
  ScrubProgress progress_;
};

}  // namespace clogfs
