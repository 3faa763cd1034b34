// Logging changes, syncing them, and holding them back while too many wait. If the log fails, the
// state is voided and the change goes on.

#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "clogengine/live/lifecycle.h"
#include "clogengine/live/syncing/takeover_debts.h"
#include "iosched/group_commit.h"

namespace clogfs {

// At this Fill the catalog is flushed. At the second, the segments that the server writes are left
// out of the copy until it has caught up. At the third, what cannot be left out waits.
inline constexpr double kFlushAtFill = 0.4;
inline constexpr double kLeaveOutAtFill = 0.65;
inline constexpr double kWaitAtFill = 0.75;

class Journal {
 public:
  Journal(const EngineWorld& world, const EngineSettings& settings, Lifecycle& lifecycle)
      : clock_(world.clock),
        settings_(settings),
        lifecycle_(lifecycle),
        group_(world.disk),
        debts_(world.handover, world.files, group_) {}

  GroupCommit& group() { return group_; }
  TakeoverDebts& debts() { return debts_; }

  // Appends the record. If the log fails, voids the state and returns nothing.
  std::optional<LogPosition> Log(SecondCopy& copy, const LogRecord& record);
  // Logs a record that takes effect at once.
  void LogAndPublish(SecondCopy& copy, const LogRecord& record);

  // Makes every earlier change durable, in the native files and in the log, or throws. A
  // checkpoint needs a barrier, which also sees that the files still have their names.
  void SyncAll();
  void Sync(SyncScope scope);
  // Whether that would have nothing to do.
  bool IsDurable(SyncScope scope) const;
  // Syncs one file and the log in one batch, and leaves the segments for the next barrier.
  void SyncWithLog(SyncTarget target);
  // Makes the marker's note durable if pg_control has been synced since. Otherwise a log that lost
  // the record of that checkpoint would look whole, and the cluster changed behind our back.
  void SyncNoteIfDue();

  // These hold a change back while too much waits for a barrier, or for the catalog. Call them with
  // no lock held.
  void WaitForDisk();
  void WaitForLog();
  // The copy's Fill. Has it flushed if that is due.
  double FillOf(const SecondCopy& copy);
  // Whether unsynced changes are nearing what WaitForDisk allows.
  bool SyncDue() const;

 private:
  void VoidIfLogFailed();
  void NoteSynced(const SecondCopy& copy);

  Clock& clock_;
  const EngineSettings& settings_;
  Lifecycle& lifecycle_;
  GroupCommit group_;
  TakeoverDebts debts_;

  std::mutex note_mutex_;
  LogPosition noted_ = 0;
  LogPosition durably_noted_ = 0;
  std::atomic<bool> note_due_ = false;
};

}  // namespace clogfs
