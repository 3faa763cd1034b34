// What the administrator will do, worked out from a seed alone.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace clogfs::lab::mishaps {

enum class Verb {
  // Starts. The native twin's are all alike.
  kRun,
  kStartOnMounts,
  kStartWithoutClogfs,
  kStartPastMounts,  // From a mount namespace that lacks whatever is mounted.
  // Under a running server.
  kWork,
  kEvict,
  kCheckpoint,
  kRead,
  kFreeze,
  // Stops.
  kStop,
  kStopImmediately,
  kKillServer,
  kKillDaemonAndServer,
  // Files.
  kSnapshot,
  kRestore,
  kRestorePart,
  kFinishRestore,
  kHarm,
  kBringRightFile,
  kStalePidFile,
  // On clogfs's twin alone.
  kMount,
  kUnmount,
  kMountAndUnmount,
  kKillDaemon,
  kKillWorker,
  kKillKeeper,
  kKillDaemonAndUnmount,
  kAttach,
  kUpgrade,
  kCheckAndRepair,
  kSidecarMount,
  kSidecarCheckAndRepair,
};

// What a server does first.
enum class Opening { kNothing, kAutovacuum, kStandby };
// Each keeps to one filesystem.
enum class Archiver { kCp, kTar, kRsync };
enum class Copier { kCp, kEmptyAndCp, kRsync, kRsyncInPlace };
enum class Harm { kZeros, kAllCommitted, kDelete, kCut, kOldFile };

// A data directory, as a restore may take it piecemeal.
enum Part : unsigned {
  kXactPart = 1,
  kOtherSlrusPart = 2,
  kTablesPart = 4,
  kWalPart = 8,
  kGlobalPart = 16,  // With pg_control, and clogfs's state.
  kAllParts = 31,
};

struct Action {
  Verb verb = Verb::kWork;
  uint64_t seed = 0;        // For the choices that depend on what is there.
  bool beneath = false;     // Whether files are reached past any mounts, or through them.
  bool with_state = false;  // Whether a copy takes in clogfs's state.
  bool far = false;         // Whether an eviction may use up a whole page of XIDs, which is slow.
  bool linger = false;      // Whether a daemon gets time to notice a change beneath its mounts.
  size_t snapshot = 0;      // Numbered from 0, as they are taken.
  unsigned parts = kAllParts;
  Opening opening = Opening::kNothing;
  Archiver archiver = Archiver::kCp;
  Copier copier = Copier::kCp;
  Harm harm = Harm::kZeros;

  // The kind of action, to count it by.
  std::string Name() const;
  std::string Description() const;
};

struct Plan {
  bool at_segment_end = false;  // Or else the next XID is near the end of a page within one.
  bool minimal_wal = false;
  bool commit_times = false;
  std::vector<Action> actions;  // They end with the server running, and a kRead.

  std::string Setup() const;
};

Plan PlanFor(uint64_t seed);

}  // namespace clogfs::lab::mishaps
