// Mends what others do to the native files beneath the mounts, and runs every barrier that a caller
// or a checkpoint relies on.
//
// Invariants:
// - A recorded segment that lost its name before a barrier began is back before the barrier ends,
//   if the copy and the disk allow it.
// - If a segment that was being written lost its name and is not back, the barrier fails. So do all
//   later ones until the server has exited, or a checkpoint could pass the lost writes.
// - A suspect stays listed while it is being mended, so that no other barrier overtakes that.

#pragma once

#include <map>
#include <mutex>

#include "clogengine/live/healing/healer.h"

namespace clogfs {

class Barriers {
 public:
  Barriers(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal,
           NativeDirectories& natives, Healer& healer)
      : watch_(world.watch),
        clock_(world.clock),
        lifecycle_(lifecycle),
        journal_(journal),
        natives_(natives),
        healer_(healer) {}

  // Makes every earlier change durable under its name, or throws. Hold no segment's lock.
  void Barrier() { Sync(SyncScope::kEverything); }
  // The same, for what is in the scope.
  void Sync(SyncScope scope);
  // Whether that would have nothing to do.
  bool IsDurable(SyncScope scope);
  bool BarrierRuns() const { return barriers_running_ > 0; }

  // Mends a few suspects, in the background. Returns true if more are waiting.
  bool Step();
  bool HasLostWrites();
  // For a new server, which replays whatever the last one lost.
  void ForgetLostWrites();

 private:
  struct Suspects {
    bool (Healer::*remedy)(SegmentId);
    std::map<SegmentId, uint64_t> listed;  // With the number of the look that last reported each.
  };

  void Look();
  // These return whether any suspects were listed.
  bool Mend(Suspects& suspects, size_t most);
  bool RestoreNames();
  void RequireNoLostWrites();
  bool HasLostNames();

  NativeWatch& watch_;
  Clock& clock_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  NativeDirectories& natives_;
  Healer& healer_;
  std::atomic<int> barriers_running_ = 0;

  std::mutex mutex_;
  uint64_t looks_ = 0;
  Suspects renamed_{&Healer::Reclaim};
  Suspects written_{&Healer::Mend};
};

}  // namespace clogfs
