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
  struct Parts {
    const StateFolder& state;
    const ServerTracker& servers;
    GroupCommit& group;
    Protection& protection;
    Recovery& recovery;
    Sentry& sentry;
    Scrubber& scrubber;
    Trash& trash;
    Clock& clock;
    const EngineSettings& settings;
  };

  explicit Maintenance(Parts parts) : parts_(parts) {}

  // Does what is due, and returns how long the next call may wait. Failures are logged.
  std::chrono::milliseconds Step();
  // Waits for the step under way. While unmounting, a step only keeps the log and barriers moving.
  void SetUnmounting(bool unmounting);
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

  const Parts parts_;
  std::mutex step_mutex_;
  bool unmounting_ = false;
  bool resting_ = false;
  std::string last_failure_;
  Clock::Instant next_adoption_;
  Clock::Instant next_flush_;
  Clock::Instant next_pacing_;
};

}  // namespace clogfs
