// The engine's background work: pacing, mending, flushing, scrubbing, adopting and pruning the
// trash. The engine has no threads of its own, so its owner calls Step from one.

#pragma once

#include <chrono>
#include <mutex>

#include "clogengine/live/recovery.h"
#include "clogengine/live/scrubber.h"

namespace clogfs {

class Maintenance {
 public:
  Maintenance(Clock& clock, const EngineSettings& settings, Lifecycle& lifecycle, Journal& journal,
              Segments& segments, Barriers& barriers, Recovery& recovery)
      : clock_(clock),
        settings_(settings),
        lifecycle_(lifecycle),
        journal_(journal),
        trash_(segments.trash()),
        barriers_(barriers),
        recovery_(recovery),
        scrubber_(clock, settings, lifecycle, segments, barriers) {}

  // Does what is due, and returns how long the next call may wait. Failures are logged.
  std::chrono::milliseconds Step();
  // Waits for the step under way. While unmounting, a step only keeps the log and the syncs moving.
  void AwaitStep() { const std::lock_guard lock(step_mutex_); }
  ScrubProgress Scrubbed() const { return scrubber_.Progress(); }

  // Recovery::AdmitServer, between two steps.
  void AdmitServer(bool starting);

  // If the daemon should be resting, returns once it creates no more files.
  void AwaitRest();

 private:
  bool Attempt(const std::function<bool()>& work);
  bool Work();
  void Rest();
  void AdoptIfDue();
  std::string FlushIfDue(SecondCopy& copy);

  Clock& clock_;
  const EngineSettings& settings_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Trash& trash_;
  Barriers& barriers_;
  Recovery& recovery_;
  Scrubber scrubber_;

  std::mutex step_mutex_;
  bool paused_ = false;  // What a rest begins with has been done.
  std::string last_failure_;
  Clock::Instant next_adoption_;
  Clock::Instant next_flush_;
  Clock::Instant next_pacing_;
};

}  // namespace clogfs
