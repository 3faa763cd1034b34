// Reading and changing segments, with the copy kept in step.
//
// Invariants:
// - A native page is written only once its record is in the log file. So the copy is never older
//   than the native file, and healing under a live server cannot go backwards.
// - A segment is recorded whole, in one record, and from then on without gaps. So the copy is never
//   emptier than the native file, and restoring from it cannot leave a hole.
// - Unlink, rename and truncate first forget the segment, which is harmless whether or not they
//   then succeed.

#pragma once

#include <functional>

#include "clogengine/live/healer.h"
#include "clogengine/live/protection.h"
#include "clogengine/live/segment_locks.h"

namespace clogfs {

// The start of a segment that is still a segment after a truncate or a rename.
struct Survivor {
  SegmentId segment;
  uint64_t bytes = kSegmentBytes;
};

class SegmentStore {
 public:
  SegmentStore(NativeDirectories& natives, Protection& protection, Healer& healer,
               DamageHistory& history, const ServerTracker& servers, Trash& trash,
               const NativeControl& control, Clock& clock)
      : natives_(natives),
        protection_(protection),
        healer_(healer),
        history_(history),
        servers_(servers),
        trash_(trash),
        control_(control),
        clock_(clock) {}

  Bytes Read(SegmentId segment, uint64_t offset, size_t size);
  // Never empty for a recorded segment, and never shorter than its record.
  std::optional<FileStatus> Stat(SegmentId segment);
  void Write(pid_t caller, SegmentId segment, uint64_t offset, const SharedBytes& data);

  // Runs `change`, an unlink, rename or truncate that affects these segments. Throws EPERM if they
  // are recorded, a server runs and the caller is not part of it.
  // Throws EIO if the survivor is damaged and cannot be healed.
  void Replace(pid_t caller, std::vector<SegmentId> segments, std::optional<Survivor> survivor,
               const std::function<void()>& change);

  // While this is held, nothing can change the segment or its record. The calls below need it.
  SegmentLocks::Guard Lock(SegmentId segment) { return {locks_, segment}; }
  std::optional<FileStatus> StatLocked(SecondCopy* copy, SegmentId segment);
  // Records the segment as it is now, unless it is no regular file or too long.
  void RecordWhole(SecondCopy& copy, SegmentId segment);

 private:
  std::shared_ptr<TrackedFile> Open(SegmentId segment, Access access);
  std::shared_ptr<TrackedFile> OpenRestored(SecondCopy& copy, SegmentId segment);
  Bytes ReadLocked(SecondCopy* copy, SegmentId segment, uint64_t offset, size_t size);
  uint64_t SizeOf(SecondCopy& copy, SegmentId segment);

  PagesRecord Describe(SecondCopy& copy, SegmentId segment, uint64_t native_size, uint64_t offset,
                       const SharedBytes& data);
  std::shared_ptr<SecondCopy> CopyForChangeOf(SegmentId segment);
  void NoteLateOutcomes(SecondCopy& copy, uint64_t offset, ByteView data, PagesRecord& record);
  bool Retract(SecondCopy& copy, const PagesRecord& failed);
  void RequireSound(Recorded& recorded, uint64_t bytes);
  void Forget(SecondCopy& copy, SegmentId segment);
  void KeepInTrash(SegmentId segment);
  void KeepBeforeForeignWrite(pid_t caller, SegmentId segment);

  NativeDirectories& natives_;
  Protection& protection_;
  Healer& healer_;
  DamageHistory& history_;
  const ServerTracker& servers_;
  Trash& trash_;
  const NativeControl& control_;
  Clock& clock_;
  SegmentLocks locks_;

  std::mutex foreign_mutex_;
  std::optional<std::pair<pid_t, SegmentId>> last_foreign_write_;
};

}  // namespace clogfs
