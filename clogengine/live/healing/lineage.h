// Whether anything has changed the cluster behind clogfs's back. The copy may be preferred to the
// native files only while nothing has.

#pragma once

#include <mutex>
#include <optional>

#include "clogengine/live/files/native_control.h"
#include "clogengine/live/syncing/journal.h"
#include "clogengine/rules/recovery_plan.h"
#include "clogengine/rules/witness.h"

namespace clogfs {

// What the WAL says of the copy, while no server runs.
struct WalComparison {
  Witness witness;
  CopyCheck check;
};

class Lineage {
 public:
  Lineage(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal)
      : world_(world), lifecycle_(lifecycle), journal_(journal), control_(world.files.control) {}

  NativeControl& control() { return control_; }

  // The copy, unless protection is off or lineage is in doubt. Changes nothing.
  std::shared_ptr<SecondCopy> TrustedCopy();

  // For a copy that has just been opened, or null. Changes nothing.
  LineageFacts FactsAtRecovery(const SecondCopy* copy);

  // Voids the state and returns false unless `copy` may be trusted. It first gives a server that is
  // just starting the time to reach the gate.
  bool KeepOrVoid(const SecondCopy& copy);

  // These two may read much WAL, and change nothing. The second may repeat an answer of a moment
  // ago, which is good enough for anything but healing.
  WalComparison CompareWithWal(SecondCopy& copy);
  std::shared_ptr<const WalComparison> CompareWithWalLately(SecondCopy& copy);

  // Voids the state, for a copy that the WAL does not confirm. At rest it does nothing, since the
  // WAL may be yet to come, and the next server's start asks again.
  void Lose(SecondCopy& copy, const CopyCheck& check);

 private:
  LineageFacts FactsAbout(const SecondCopy& copy);

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  NativeControl control_;

  std::mutex comparison_mutex_;
  std::shared_ptr<const WalComparison> last_comparison_;
  std::weak_ptr<IntentLog> last_compared_;  // Stands for its copy.
  Clock::Instant comparison_expires_;
};

}  // namespace clogfs
