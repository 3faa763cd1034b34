// What the daemons of one cluster pass on to each other and to `clogfs status`: how the last one
// ended, how many have died, and how many pages they healed. See docs/internals/format.md.
//
// The file says "serving" from a daemon's start until its clean stop. So whoever gets the daemon
// lock and finds it saying that knows that a daemon ended without a word.
//
// Nothing depends on the file. No call here throws, syncs or waits for a lock, and none touches a
// state folder that StateFolder::Inspect refuses.

#pragma once

#include <ctime>
#include <memory>
#include <optional>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

struct History {
  // These numbers are stored.
  enum class Stop : uint8_t { kUnknown = 0, kClean = 1, kDied = 2, kReboot = 3 };

  Stop last_stop = Stop::kUnknown;  // Of the last daemon that has ended.
  uint64_t deaths = 0;
  std::time_t death_found_at = 0;  // 0 until a mount or an unmount has come upon the last one.
  uint64_t pages_healed = 0;
  std::time_t healed_at = 0;
};

// Where a daemon runs, as far as that tells how it ended. What is not known is empty or 0.
struct DaemonPlace {
  std::string boot_id;
  uint64_t init_start_ticks = 0;  // When PID 1 began, which tells one container from the next.
  uint64_t folder_device = 0;
  uint64_t folder_inode = 0;
};

// For a daemon that is gone, and never said that it had stopped.
History::Stop HowItEnded(const DaemonPlace& then, const DaemonPlace& now, bool cluster_shut_down);

class DaemonHistory {
 public:
  // For when no daemon answers. Changes nothing, and is empty if there is no record.
  static std::optional<History> Read(const DataDirectory& data);
  // Puts on record how the last daemon ended. The caller must hold the daemon lock.
  static void Settle(const DataDirectory& data);
  // For pages that were healed with nothing mounted. The caller must be the owner, with that lock.
  static void AddHealed(Directory& global, uint64_t pages);

  // For a worker that has begun to serve. One thread makes all the calls.
  explicit DaemonHistory(std::shared_ptr<Directory> global);

  // Takes the worker's own count. Writes if there is news or the file has gone, and at rest only in
  // place.
  void Keep(uint64_t pages_healed, bool at_rest);
  // The same, for the last time before a clean stop.
  void Close(uint64_t pages_healed, bool at_rest);

  const History& history() const { return history_; }

 private:
  const std::shared_ptr<Directory> global_;
  History history_;
  uint64_t pages_counted_ = 0;
  bool serving_ = true;
  bool written_ = false;
};

}  // namespace clogfs
