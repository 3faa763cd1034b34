// Checks whole segments against the copy, for the scrubber and the sentry, and mends what differs.

#pragma once

#include "clogengine/segment_store.h"

namespace clogfs {

// Each call takes the segment's lock.
class Mender {
 public:
  Mender(NativeDirectories& natives, SegmentStore& segments, Protection& protection, Healer& healer,
         DamageHistory& history)
      : natives_(natives),
        segments_(segments),
        protection_(protection),
        healer_(healer),
        history_(history) {}

  // Mends either side from the other, and records what is not yet recorded. Returns the number of
  // bytes read.
  uint64_t Scrub(SegmentId segment);
  // For a segment that may have been written from outside. Returns true if it is recorded, and its
  // native file is now right.
  bool Mend(SegmentId segment);
  // The same for one that may have lost its name. The next barrier syncs the file that now has it.
  bool Reclaim(SegmentId segment);

 private:
  bool MendLocked(SegmentId segment);
  void MendCopy(const Recorded& recorded, ByteView native);

  NativeDirectories& natives_;
  SegmentStore& segments_;
  Protection& protection_;
  Healer& healer_;
  DamageHistory& history_;
};

}  // namespace clogfs
