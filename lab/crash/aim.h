// The moments at which the power is cut, and how the disk is told to recognise each.

#pragma once

#include "iosched/bytes.h"
#include "lab/clogfs_program.h"
#include "lab/rig.h"

namespace clogfs::lab {

enum class Aim {
  kAnyWrite,
  kAnyFlush,
  kInsideBarrier,
  kBeforeControlWrite,
  kAfterTwoPhase,
  kCatalogFlush,
  kUnmount,
  kTakeover,        // The worker has been killed, and a new one is starting.
  kKeeperTakeover,  // The keeper has been killed, and the spare is taking its place.
  kAttach,
  kUpgrade,
  kAfterUnmount,   // The server has gone on without clogfs.
  kAfterClearing,  // The whole daemon has been killed, and `unmount` has cleared its mounts.
  kClogfsRecovery,
  kServerRecovery,
  kPromotion,
  kPointInTimeRecovery,
  kAnyMoment,  // What a cut becomes if its aim does not come about.
};

std::string_view AimName(Aim aim);

// Makes commands for the disk that holds a copy of `prepared`.
class Sights {
 public:
  explicit Sights(const Cluster& prepared);

  // For a server under load. Empty if the aim makes no sense there. `clogfs` may be null.
  std::string TriggerFor(Aim aim, const Mount* clogfs, Dice& dice) const;
  // For the aims that lie in a recovery, or at its end.
  std::string TriggerInRecovery(Aim aim, Dice& dice) const;

 private:
  const PostgresVersion version_;
  const Bytes control_prefix_;  // The system ID and the version numbers.
};

}  // namespace clogfs::lab
