#include "tests/sim/step.h"

#include <fmt/core.h>

namespace clogfs::sim {

std::string Describe(const Step& step) {
  const std::string file = kFiles.at(step.file).Path();
  const std::string page = fmt::format("{}:{}", file, step.page);
  switch (step.operation) {
    case Operation::kWrite:
      return "write " + page;
    case Operation::kForeignWrite:
      return "foreign write " + page;
    case Operation::kRead:
      return "read " + page;
    case Operation::kFsync:
      return "fsync " + file;
    case Operation::kForeignFsync:
      return "foreign fsync " + file;
    case Operation::kDirectoryFsync:
      return "directory fsync";
    case Operation::kAbandonedFsync:
      return "abandoned fsync";
    case Operation::kCheckpoint:
      return "checkpoint";
    case Operation::kStandbyUpdate:
      return "standby update";
    case Operation::kUnlink:
      return "unlink " + file;
    case Operation::kRename:
      return "rename";
    case Operation::kTruncate:
      return "truncate " + page;
    case Operation::kMaintain:
      return "maintain";
    case Operation::kScrub:
      return "scrub";
    case Operation::kGarble:
      return "garble a sector of " + page;
    case Operation::kLoseFile:
      return "lose " + file;
    case Operation::kLoseTail:
      return "lose the tail from " + page;
    case Operation::kEvictCache:
      return "evict the cache";
    case Operation::kArmFault:
      return "arm a fault";
    case Operation::kKillWorker:
      return "kill the worker";
    case Operation::kStopServer:
      return "stop the server";
    case Operation::kRestartServer:
      return "restart the server";
    case Operation::kRemount:
      return "remount";
    case Operation::kRunWithoutClogfs:
      return "run without clogfs";
    case Operation::kDeleteState:
      return "delete the state";
  }
  throw std::logic_error("unknown operation");
}

}  // namespace clogfs::sim
