// The segments and their locks: reading and changing them with the copy kept in step, and healing
// them. Each public call takes the lock of its segment, and the private ones need it.
//
// Invariants:
// - A native page is written only once its record is in the log file. So the copy is never older
//   than the native file, and healing under a live server cannot go backwards.
// - A segment is recorded whole, in one record, and from then on without gaps. So the copy is never
//   emptier than the native file, and restoring from it cannot leave a hole.
// - Unlink, rename and truncate first forget the segment, which is harmless whether or not they
//   then succeed. So does a write that the catalog has no room for, if the segment is sound.
// - A recorded page leaves here only if it has its recorded CRC.
// - The copy is preferred to native bytes only after lineage has been confirmed, and with no server
//   running, only once the WAL has confirmed the copy too.
// - Native bytes are overwritten only once they are durably in the trash, and never in a file of
//   which any page is disputed.
// - A file is never extended past a page that is lost, since the hole would read as zeros.

#pragma once

#include <functional>

#include "clogengine/base/counters.h"
#include "clogengine/live/damage_history.h"
#include "clogengine/live/left_out.h"
#include "clogengine/live/lineage.h"
#include "clogengine/live/native_directory.h"
#include "clogengine/live/room.h"
#include "clogengine/live/segment_locks.h"
#include "clogengine/live/treatment.h"
#include "clogengine/rules/diagnosis.h"
#include "clogengine/state/trash.h"

namespace clogfs {

// The start of a segment that is still a segment after a truncate or a rename.
struct Survivor {
  SegmentId segment;
  uint64_t bytes = kSegmentBytes;
};

class Segments {
 public:
  Segments(const EngineWorld& world, const EngineSettings& settings, Lifecycle& lifecycle,
           Journal& journal, Lineage& lineage, Counters& counters);

  NativeDirectories& natives() { return natives_; }
  Trash& trash() { return trash_; }
  Room& room() { return room_; }
  LeftOut& left_out() { return left_out_; }
  DamageHistory& history() { return history_; }
  const DamageHistory& history() const { return history_; }

  Bytes Read(SegmentId segment, uint64_t offset, size_t size);
  // Restores a recorded segment that is missing or shorter than its record.
  std::optional<FileStatus> LookUp(SegmentId segment);
  // Throws EPERM for zeros over recorded entries, if a server runs and the caller is not part of
  // it.
  void Write(pid_t caller, SegmentId segment, uint64_t offset, const SharedBytes& data);

  // For a page that the last worker owed. Returns false if neither side has what was written.
  bool WriteAgain(PageId page);

  // Runs `change`, an unlink, rename or truncate that affects these segments. Throws EPERM if they
  // are recorded, a server runs and the caller is not part of it.
  // Throws EIO if the survivor is damaged and cannot be healed.
  void Replace(pid_t caller, std::vector<SegmentId> segments, std::optional<Survivor> survivor,
               const std::function<void()>& change);

  // For looking at a segment while nothing can change it or its record.
  SegmentLocks::Guard Lock(SegmentId segment) { return {locks_, segment}; }

  // Mends either side from the other, and records what is not yet recorded. Returns the number of
  // bytes read.
  uint64_t Scrub(SegmentId segment);
  // For a segment that may have been written from outside. Returns true if it is recorded, and its
  // native file is now right, or could be.
  bool Mend(SegmentId segment);
  // The same for one that may have lost its name. The next barrier syncs the file that now has it.
  bool Reclaim(SegmentId segment);

  // For a caller that has confirmed lineage, though not yet against the WAL. At a mount it throws
  // if a file cannot be healed. At any other time the copy can stand in for that file.
  RoundResult MendAll(SecondCopy& copy, const Round& round);

  // Records that these pages are damaged, whatever the server makes of them.
  void Condemn(SegmentId segment, PageSet pages);

 private:
  // In segments.cc.
  std::optional<FileStatus> RestoreAndStat(SecondCopy* copy, SegmentId segment);
  // Records the segment as it is now, unless it is no regular file or too long.
  void RecordWhole(SecondCopy& copy, SegmentId segment);
  std::shared_ptr<TrackedFile> Open(SegmentId segment, Access access);
  std::shared_ptr<TrackedFile> OpenRestored(SecondCopy& copy, SegmentId segment);
  Bytes ReadLocked(SecondCopy* copy, SegmentId segment, uint64_t offset, size_t size);
  bool LeaveOutIfBehind(SecondCopy& copy, SegmentId segment);
  void WriteNative(SegmentId segment, TrackedFile& file, uint64_t offset, const SharedBytes& data);
  uint64_t SizeOf(SecondCopy& copy, SegmentId segment);

  PagesRecord Describe(SecondCopy& copy, SegmentId segment, uint64_t native_size, uint64_t offset,
                       const SharedBytes& data);
  std::shared_ptr<SecondCopy> CopyForChangeOf(SegmentId segment);
  void NoteLateOutcomes(SecondCopy& copy, uint64_t offset, ByteView data, PagesRecord& record);
  bool Retract(SecondCopy& copy, const PagesRecord& failed);
  void RequireSound(Recorded& recorded, uint64_t bytes);
  void Forget(SecondCopy& copy, SegmentId segment);
  void KeepInTrash(SegmentId segment);
  static bool ZeroesEntries(SecondCopy& copy, SegmentId segment, uint64_t offset, ByteView data);
  void RefuseUnderServer(SecondCopy& copy, pid_t caller, SegmentId segment, const char* change);
  void KeepBeforeForeignWrite(pid_t caller, SegmentId segment);

  // In segments_healing.cc.
  // The page's recorded bytes. Null if the native file is to be served as it is. Throws EIO if
  // neither side has them.
  SharedBytes VerifiedPage(Recorded& recorded, PageNumber page);

  // Changes nothing.
  NativeSegment Examine(const Recorded& recorded);

  // Checks the whole segment, and heals what it may. A failure to heal is only logged, because the
  // copy still serves. Returns false if the native file is to be served as it is: lineage is lost,
  // or no server runs and the file could be right.
  bool Heal(Recorded& recorded);

  // For a caller that has confirmed lineage. Throws on failure.
  Remainder Treat(Recorded& recorded, const NativeSegment& native, const Treatment& treatment);

  std::string PathOf(SegmentId segment) const;
  std::shared_ptr<TrackedFile> OpenByName(SegmentId segment);
  PageSet RecordNativePages(Recorded& recorded, const Diagnosis& diagnosis, Occasion occasion);
  void KeepCopyInTrash(const Recorded& recorded);
  void WritePages(SegmentId segment, const NativeSegment& native,
                  const std::map<PageNumber, SharedBytes>& images, PageSet in_flight);
  std::vector<SegmentId> Suspects(SecondCopy& copy, const Round& round);
  void RecordWhatIsNew(const Recorded& recorded, const NativeSegment& native);
  bool MendLocked(SegmentId segment);
  void AcceptFile(SegmentId segment);
  void MendCopy(const Recorded& recorded, ByteView native, PageSet doubted);

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  Counters& counters_;
  NativeDirectories natives_;
  Trash trash_;
  Room room_;
  DamageHistory history_;
  LeftOut left_out_;
  SegmentLocks locks_;

  std::mutex foreign_mutex_;
  std::optional<std::pair<pid_t, SegmentId>> last_foreign_write_;
};

}  // namespace clogfs
