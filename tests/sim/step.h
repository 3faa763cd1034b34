// The operations that histories are made of.

#pragma once

#include <string>

#include "tests/sim/stamps.h"

namespace clogfs::sim {

// The caller is the server, or a tool while no server runs. A foreign caller is always a tool.
enum class Operation {
  kWrite,         // A whole page. It may extend the file, leave a hole, or create the file.
  kForeignWrite,  // Part of a page.
  kRead,
  kFsync,
  kForeignFsync,
  kDirectoryFsync,
  kAbandonedFsync,  // It is made to fail, and its caller does not try again.
  kCheckpoint,
  kStandbyUpdate,  // pg_control with only a new minRecoveryPoint.
  kUnlink,
  kRename,
  kTruncate,  // To the middle of the page.
  kMaintain,  // A minute passes, so that a flush of the catalog is due.
  kScrub,
  kGarble,
  kLoseFile,
  kLoseTail,
  kEvictCache,
  kArmFault,
  kKillWorker,  // A few disk calls from now.
  // No other caller may be under way during those that follow.
  kStopServer,
  kRestartServer,
  kRemount,  // A server that runs goes on without clogfs for a while.
  kRunWithoutClogfs,
  kDeleteState,
};

struct Step {
  Operation operation;
  FileIndex file = kXactFile;
  PageNumber page = 0;
};

std::string Describe(const Step& step);

}  // namespace clogfs::sim
