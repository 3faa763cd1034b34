// The native files, by segment, and the lock of each. Nothing here heals, or changes the copy.
// Every write is listed for the next worker.

#pragma once

#include "clogengine/live/files/native_directory.h"
#include "clogengine/live/files/segment_locks.h"
#include "clogengine/live/syncing/takeover_debts.h"
#include "clogengine/rules/diagnosis.h"

namespace clogfs {

PageSet PagesTouched(uint64_t offset, size_t size);

class SegmentFiles {
 public:
  SegmentFiles(NativeDirectories& natives, TakeoverDebts& debts)
      : natives_(natives), debts_(debts) {}

  // While it is held, nothing of ours changes the segment or its record.
  SegmentLocks::Guard Lock(SegmentId segment) { return {locks_, segment}; }

  std::vector<SegmentId> List() { return ListSegments(natives_); }
  NativeDirectory& DirectoryOf(SegmentId segment) const { return natives_.at(segment.slru); }
  std::string PathOf(SegmentId segment) const {
    return DirectoryOf(segment).PathOf(SegmentName(segment));
  }
  std::optional<FileStatus> Stat(SegmentId segment) {
    return DirectoryOf(segment).Stat(SegmentName(segment));
  }
  std::shared_ptr<TrackedFile> Open(SegmentId segment, Access access) {
    return DirectoryOf(segment).Open(SegmentName(segment), access);
  }
  std::shared_ptr<TrackedFile> OpenIfPresent(SegmentId segment, Access access) {
    return DirectoryOf(segment).OpenIfPresent(SegmentName(segment), access);
  }
  // For reading, and never a file that we have open and someone has replaced. Null if it is
  // missing.
  std::shared_ptr<TrackedFile> OpenByName(SegmentId segment);

  // Reads the file, and holds it against its record.
  NativeSegment Examine(const Recorded& recorded);

  void Write(SegmentId segment, TrackedFile& file, uint64_t offset, const SharedBytes& data);
  // Has the next barrier sync a file that someone else may have written.
  void MarkDirty(SegmentId segment) { DirectoryOf(segment).MarkDirty(SegmentName(segment)); }
  // The same for one that has the right bytes, and so makes up for a file that lost its name.
  void Accept(SegmentId segment);

 private:
  NativeDirectories& natives_;
  TakeoverDebts& debts_;
  SegmentLocks locks_;
};

}  // namespace clogfs
