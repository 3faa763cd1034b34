// The SLRU engine: puts the parts together, and is all that the layers above see of them.

#pragma once

#include <map>

#include "clogengine/live/serving/gate.h"
#include "clogengine/live/serving/slru_directory.h"
#include "clogengine/live/syncing/pacer.h"

namespace clogfs {

struct EngineStatus {
  Mode mode;
  std::string_view sync_method;
  pid_t server_pid = 0;  // 0 if none runs.
  bool deferring = false;
  bool resting = false;
  int checkpoints_awaited = 0;  // Above 0 while attaching.
  uint64_t reserve_bytes = 0;
  bool copy_may_grow = false;
  std::string why_unprotected;  // Empty while protection is on.
  BarrierCounts barriers;
  uint64_t pages_recorded = 0;
  uint64_t pages_unprotected = 0;
  DamageReport damage;
  ScrubProgress scrub;
};

class Engine {
 public:
  // Recovers. No server may be running, except the one that the handover names.
  Engine(EngineWorld world, const EngineSettings& settings);

  SlruDirectory& directory(Slru slru) { return directories_.at(slru); }
  Gate& gate() { return gate_; }

  // Makes every earlier change durable, or throws.
  void Barrier() { barriers_.Barrier(); }
  // For an fsync that is not deferred.
  void Sync(SyncAction action) { barriers_.Sync(ScopeOf(action)); }
  bool IsDurable(SyncAction action) { return barriers_.IsDurable(ScopeOf(action)); }
  void ObserveBarriers(BatchObserver observer) { journal_.group().Observe(std::move(observer)); }

  // Each needs a thread that calls it in a loop, and waits on the doorbell for as long as it says.
  Maintenance::Pause Maintain() { return maintenance_.Step(); }
  std::chrono::milliseconds Pace() { return pacer_.Step(); }
  // Null, or long work for a thread of its own.
  std::function<void()> TakeSearch() { return recovery_.TakeSearch(); }
  Doorbell& maintenance_doorbell() { return lifecycle_.doorbell(); }

  // Stops deferring and runs a barrier. If this throws while a server runs, the gate must
  // stay. Call it before detaching, and again after the last request.
  void PrepareUnmount();
  // For when all the mounts have stayed after all.
  void CancelUnmount();
  // Call this last of all.
  void LeaveRoom() { maintenance_.LeaveRoom(); }

  // For looking at the native files beside the copy, with no healing. Look inside Hold.
  NativeDirectories& natives() { return natives_; }
  // Null unless protection is on and lineage is certain. Never voids the state.
  std::shared_ptr<SecondCopy> TrustedCopy() { return lineage_.TrustedCopy(); }
  // Null under a gated server. Changes nothing.
  std::shared_ptr<const WalComparison> CompareWithWal(SecondCopy& copy) {
    return lifecycle_.Now().GatedServerRuns() ? nullptr : lineage_.CompareWithWalLately(copy);
  }
  void Hold(SegmentId segment, const std::function<void()>& look) {
    const SegmentLocks::Guard lock = files_.Lock(segment);
    look();
  }

  bool ServerRuns() const { return lifecycle_.RunningServer() != nullptr; }
  bool ServerUsesMounts() const;
  EngineState State() const { return lifecycle_.Now(); }
  bool Protected() const { return lifecycle_.Copy() != nullptr; }
  // Whether segments are being left out of the copy, or still wait to be recorded again.
  bool CatalogIsBehind() {
    const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
    return !left_out_.Empty() || (copy && copy->Fill() >= kLeaveOutAtFill);
  }
  // The kernel may not cache such a segment, so that a better file put in its place shows at once.
  bool IsKnownDamaged(SegmentId segment) const { return damage_.IsDamaged(segment); }
  EngineStatus Status();
  const Counters& counters() const { return counters_; }

 private:
  const EngineWorld world_;
  const EngineSettings settings_;
  Counters counters_;
  Lifecycle lifecycle_;
  Journal journal_;
  Lineage lineage_;
  NativeDirectories natives_;
  SegmentFiles files_;
  DamageLedger damage_;
  Trash trash_;
  Room room_;
  LeftOut left_out_;
  Healer healer_;
  Segments segments_;
  Barriers barriers_;
  StartGate start_gate_;
  Protection protection_;
  Recovery recovery_;
  Scrubber scrubber_;
  Maintenance maintenance_;
  Pacer pacer_;
  Gate gate_;
  std::map<Slru, SlruDirectory> directories_;
};

}  // namespace clogfs
