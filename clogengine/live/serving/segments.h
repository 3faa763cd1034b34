// What callers do to segments through the mounts, with the copy kept in step. Each public call
// takes the lock of its segment, and the private ones need it.
//
// Invariants:
// - A native page is written only once its record is in the log file. So the copy is never older
//   than the native file, and healing under a live server cannot go backwards.
// - A segment is recorded whole, in one record, and from then on without gaps. So the copy is never
//   emptier than the native file, and restoring from it cannot leave a hole.
// - Unlink, rename and truncate first forget the segment, which is harmless whether or not they
//   then succeed. So does a write that the catalog has no room for, if the segment is sound.

#pragma once

#include <functional>

#include "clogengine/live/healing/healer.h"
#include "clogengine/live/serving/left_out.h"

namespace clogfs {

// The start of a segment that is still a segment after a truncate or a rename.
struct Survivor {
  SegmentId segment;
  uint64_t bytes = kSegmentBytes;
};

class Segments {
 public:
  Segments(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Lineage& lineage,
           SegmentFiles& files, DamageLedger& damage, Trash& trash, const Room& room,
           Healer& healer, LeftOut& left_out)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        files_(files),
        damage_(damage),
        trash_(trash),
        room_(room),
        healer_(healer),
        left_out_(left_out) {}

  Bytes Read(SegmentId segment, uint64_t offset, size_t size);
  // Restores a recorded segment that is missing or shorter than its record.
  std::optional<FileStatus> LookUp(SegmentId segment);
  // Throws EPERM for zeros over recorded entries, if a server runs and the caller is not part of
  // it.
  void Write(pid_t caller, SegmentId segment, uint64_t offset, const SharedBytes& data);

  // Runs `change`, an unlink, rename or truncate that affects these segments. Throws EPERM if they
  // are recorded, a server runs and the caller is not part of it.
  // Throws EIO if the survivor is damaged and cannot be healed.
  void Replace(pid_t caller, std::vector<SegmentId> segments, std::optional<Survivor> survivor,
               const std::function<void()>& change);

 private:
  std::shared_ptr<TrackedFile> OpenRestored(SecondCopy& copy, SegmentId segment);
  bool LeaveOutIfBehind(SecondCopy& copy, SegmentId segment);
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

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  SegmentFiles& files_;
  DamageLedger& damage_;
  Trash& trash_;
  const Room& room_;
  Healer& healer_;
  LeftOut& left_out_;

  std::mutex foreign_mutex_;
  std::optional<std::pair<pid_t, SegmentId>> last_foreign_write_;
};

}  // namespace clogfs
