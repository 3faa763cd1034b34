// The engine's background work: mending, flushing, scrubbing, adopting and keeping the
// server's room. The engine has no threads of its own, so its owner calls Step from one.

#pragma once

#include <chrono>
#include <mutex>

#include "clogengine/live/healing/scrubber.h"
#include "clogengine/live/recovery.h"

namespace clogfs {

class Maintenance {
 public:
  Maintenance(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Trash& trash,
              Room& room, Barriers& barriers, Protection& protection, Recovery& recovery,
              Scrubber& scrubber)
      : clock_(world.clock),
        global_(*world.files.global),
        lifecycle_(lifecycle),
        journal_(journal),
        trash_(trash),
        room_(room),
        barriers_(barriers),
        protection_(protection),
        recovery_(recovery),
        scrubber_(scrubber) {}

  // How long the next step may wait.
  struct Pause {
    std::chrono::milliseconds usual;
    std::chrono::milliseconds longest;  // If no request comes and nothing changes meanwhile.
  };

  // Does what is due. Failures are logged.
  Pause Step();
  // Waits for the step under way. While unmounting, a step only keeps the log moving.
  void AwaitStep() { const std::lock_guard lock(step_mutex_); }

  // Recovery::AdmitServer, between two steps.
  void AdmitServer(bool starting);
  // Whether no step has ended since then.
  bool OwesAStep() const { return owes_a_step_; }

  // If the daemon should be resting, returns once it creates no more files.
  void AwaitRest();
  // For the daemon's end, after which nobody gives back the room of a void state.
  void LeaveRoom();

 private:
  bool Attempt(const std::function<bool()>& work);
  bool Work();
  void KeepReserve();
  void DiscardVoidState();
  void Rest();
  void AdoptIfDue();
  std::string FlushIfDue(SecondCopy& copy);

  Clock& clock_;
  Directory& global_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Trash& trash_;
  Room& room_;
  Barriers& barriers_;
  Protection& protection_;
  Recovery& recovery_;
  Scrubber& scrubber_;

  std::mutex step_mutex_;
  std::atomic<bool> owes_a_step_ = false;
  bool paused_ = false;  // What a rest begins with has been done.
  std::string last_failure_;
  std::string last_room_failure_;
  int failed_adoptions_ = 0;
  Clock::Instant next_adoption_;
  Clock::Instant next_flush_;
};

}  // namespace clogfs
