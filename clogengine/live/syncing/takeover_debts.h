// What the next barrier owes, noted where it outlives the worker, with protection on or off.
//
// Linux reports a failed sync once, and may then drop the pages. That report can die with a worker,
// so a sync by the next one proves nothing by itself. Each page that was written since the last
// good sync is therefore listed with its CRCs. The next worker writes it again if it still reads
// right. If it does not, writes are lost, and barriers fail until the server has exited. With no
// server, one barrier fails.
//
// A server makes no other change that needs more than a sync of its directory. What tools do is
// only counted, and has the next worker's first barrier sync the whole filesystem.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "clogengine/host/surroundings.h"
#include "clogengine/live/handover.h"
#include "clogengine/pg/data_directory.h"
#include "iosched/group_commit.h"

namespace clogfs {

class TakeoverDebts {
 public:
  using Change = std::function<void()>;

  // No sync settles the last worker's pages until they are written again or unlisted.
  TakeoverDebts(Handover& handover, const NativeFiles& files, GroupCommit& group);

  // Each runs a native change, which must have marked its file dirty by the time that it ends. Hold
  // the locks of the segments concerned.
  void Write(PageId page, ByteView image_after, const Change& write);
  void Replace(const std::vector<SegmentId>& segments, bool only_removes, const Change& change);
  void ChangeUnlisted(const Change& change);
  // After a change of a segment that went past the log, even if protection is on by now.
  void NoteUnlogged();
  void Forget(PageId page);

  // A sync of all that is dirty, begun after Mark, has succeeded.
  uint64_t Mark();
  void Settle(uint64_t mark);
  // At mount, when anything may be unsynced.
  void SyncEverythingNow();

  // pg_control has a sync of its own. Hold the lock of its writers.
  void WriteControl(ByteView image, const Change& write);
  void SettleControl() { handover_.control.serial = 0; }
  bool OwesControl() const { return handover_.control.serial != 0; }

  // For a new worker.
  std::vector<PageId> Inherited();
  bool Accepts(PageId page, ByteView found);
  // For a page that the log has newer than the file.
  bool WasUnderWay(PageId page, ByteView found);
  bool AcceptsControl(ByteView found) const;
  void UnlistInherited();
  void OweEverything();
  bool HadUnlisted() const { return had_unlisted_; }
  bool HadLostNames() const { return had_lost_names_; }
  Clock::Date NamesSettled() const;

  void SettleNames(Clock::Date before);
  void NoteLostNames(bool any) { handover_.lost_names = any; }
  void NoteLost(const std::string& why);
  // The page stays listed, so that each later worker finds it lost too.
  void NoteLost(PageId page, const std::string& why);
  // Throws EIO if one of these is such a page. The server would make its old bytes permanent.
  void RequireNoneLostOf(SegmentId segment, PageSet pages);
  bool AnyLost() const { return handover_.lost_writes; }
  void RequireNoneLost() const;
  [[noreturn]] static void ThrowLost();
  void ForgetLost();

 private:
  class WholeFilesystems;

  // Hold the lock for these. The first returns null if the table is full.
  OwedPage* List(PageId page);
  void Unlist(std::map<PageId, OwedPage*>::iterator entry);

  Handover& handover_;
  GroupCommit& group_;
  const std::shared_ptr<WholeFilesystems> filesystems_;
  const bool had_lost_names_;
  const bool had_unlisted_;

  std::mutex mutex_;
  uint64_t last_serial_;
  std::map<PageId, OwedPage*> listed_;
  std::vector<OwedPage*> free_;
  std::set<PageId> lost_pages_;
};

}  // namespace clogfs
