// Checks whole segments against the copy, for the scrubber and the sentry, and mends what differs.

#pragma once

#include "clogengine/live/segment_store.h"

namespace clogfs {

// As many as pg_xact can have. In a larger directory, reading every inode would hold up the mount,
// so a file there that is not missing waits for a read or the scrubber.
inline constexpr size_t kMostSegmentsMeasured = 4096;

// A pass over the whole copy.
struct Round {
  Occasion occasion = Occasion::kIdle;
  bool reads_everything = false;  // And not only the files that a process has written.
  // For recovery: the log's pages behind this position are written again.
  std::optional<LogPosition> settled;
  bool takes_over = false;
};

struct RoundResult {
  Testimony testimony;  // If it is against the copy, nothing was changed.
  std::map<SegmentId, PageSet> disputed;
  std::map<SegmentId, PageSet> wrong;
};

// Each call takes the segment's lock.
class Mender {
 public:
  Mender(NativeDirectories& natives, SegmentStore& segments, Protection& protection, Healer& healer,
         Lineage& lineage, DamageHistory& history, Clock& clock)
      : natives_(natives),
        segments_(segments),
        protection_(protection),
        healer_(healer),
        lineage_(lineage),
        history_(history),
        clock_(clock) {}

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
  std::vector<SegmentId> Suspects(SecondCopy& copy, const Round& round);
  void RecordWhatIsNew(const Recorded& recorded, const NativeSegment& native);
  bool MendLocked(SegmentId segment);
  void MendCopy(const Recorded& recorded, ByteView native);

  NativeDirectories& natives_;
  SegmentStore& segments_;
  Protection& protection_;
  Healer& healer_;
  Lineage& lineage_;
  DamageHistory& history_;
  Clock& clock_;
};

}  // namespace clogfs
