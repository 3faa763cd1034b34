// Whether there is a second copy to rely on, and giving it up when it cannot be kept.
//
// Invariants:
// - While there is a copy, every native change of a recorded segment is in its log first.
// - Before the first change that is not, the copy is dropped and the state's marker is unlinked.
// - No barrier succeeds until that unlink is durable. So a crash can bring back a state that missed
//   changes, but never one that missed a barrier.

#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "clogengine/base/doorbell.h"
#include "clogengine/live/server_tracker.h"
#include "clogengine/state/second_copy.h"
#include "clogengine/state/state_folder.h"
#include "iosched/group_commit.h"

namespace clogfs {

// At this Fill the catalog is flushed, and at the second, changes wait for that.
inline constexpr double kFlushAtFill = 0.4;
inline constexpr double kWaitAtFill = 0.75;

class Protection {
 public:
  Protection(const StateFolder& state, GroupCommit& group, const ServerTracker& servers,
             Handover& handover, Clock& clock, Doorbell& maintenance,
             const EngineSettings& settings)
      : state_(state),
        group_(group),
        servers_(servers),
        handover_(handover),
        clock_(clock),
        maintenance_(maintenance),
        settings_(settings) {}

  // Null while protection is off. Ask while holding the lock of the segment concerned.
  std::shared_ptr<SecondCopy> Copy() const;
  // The same, for a caller about to change something. A change at rest voids the state.
  std::shared_ptr<SecondCopy> CopyForChange();
  // Empty while protection is on.
  std::string WhyOff() const;

  void Install(std::shared_ptr<SecondCopy> copy);

  // A copy that was adopted with no server, under standing mounts or after a crash, may have caught
  // a restore half done. Until a server starts, it gives way to any change of the native files.
  void SetProvisional(bool provisional) { handover_.provisional = provisional; }
  bool Provisional() const { return handover_.provisional; }

  // Throws if the marker cannot be unlinked. The copy then stays, and so no unlogged change may be
  // made.
  void Void(const std::string& reason);
  // The same, when someone else is at work on the files. Only a server's start shows that they have
  // finished, so nothing is adopted before that.
  void VoidUntilServer(const std::string& reason);
  bool AwaitsServer() const { return awaits_server_; }

  void MakeVoidDurable();
  // Closes the copy that was last voided. False while a request still uses it.
  bool CloseVoidedCopy();

  // Appends the record. If the log fails, voids the state and returns nothing.
  std::optional<LogPosition> Log(SecondCopy& copy, const LogRecord& record);
  // Logs a record that takes effect at once.
  void LogAndPublish(SecondCopy& copy, const LogRecord& record);

  // Makes every earlier change durable, in the native files and in the log, or throws. Whether
  // the files still have their names is for the Sentry to say.
  void Barrier();
  // Whether a barrier would have nothing to do.
  bool AllDurable() const;
  // Syncs one file and the log in one batch, and leaves the segments for the next barrier.
  void SyncWithLog(SyncTarget target);
  // Makes the marker's note durable if pg_control has been synced since. Otherwise a log that lost
  // the record of that checkpoint would look whole, and the cluster changed behind our back.
  void SyncNoteIfDue();

  // Holds a change back while too much waits for a barrier or a flush. Call with no lock held.
  void WaitForRoom();
  // Whether unsynced changes are nearing what WaitForRoom allows.
  bool BarrierDue() const;

 private:
  void VoidIfLogFailed();
  void NoteSynced(const SecondCopy& copy);

  const StateFolder& state_;
  GroupCommit& group_;
  const ServerTracker& servers_;
  Handover& handover_;
  Clock& clock_;
  Doorbell& maintenance_;
  const EngineSettings& settings_;

  mutable std::mutex mutex_;
  std::shared_ptr<SecondCopy> copy_;
  std::shared_ptr<SecondCopy> voided_copy_;
  std::string why_off_ = "the state is not yet loaded";
  std::atomic<bool> awaits_server_ = false;
  uint64_t voids_ = 0;
  uint64_t durable_voids_ = 0;

  std::mutex note_mutex_;
  LogPosition noted_ = 0;
  LogPosition durably_noted_ = 0;
  std::atomic<bool> note_due_ = false;
};

}  // namespace clogfs
