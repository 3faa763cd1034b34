// Holds native files against the copy, and mends either side from the other, as the healing rule
// says.
//
// Invariants:
// - A recorded page leaves here only if it has its recorded CRC.
// - The copy is preferred to native bytes only after lineage has been confirmed, and with no server
//   running, only once the WAL has confirmed the copy too.
// - Native bytes are overwritten only once they are durably in the trash, and never in a file of
//   which any page is disputed.
// - A file is never extended past a page that is lost, since the hole would read as zeros.

#pragma once

#include "clogengine/base/counters.h"
#include "clogengine/live/files/segment_files.h"
#include "clogengine/live/healing/damage_ledger.h"
#include "clogengine/live/healing/lineage.h"
#include "clogengine/live/healing/treatment.h"
#include "clogengine/live/room.h"
#include "clogengine/state/trash.h"

namespace clogfs {

class Healer {
 public:
  Healer(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Lineage& lineage,
         SegmentFiles& files, DamageLedger& damage, Trash& trash, const Room& room,
         Counters& counters)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        files_(files),
        damage_(damage),
        trash_(trash),
        room_(room),
        counters_(counters) {}

  // These take the locks that they need.

  // Also records what is not yet recorded. Returns the number of bytes read.
  uint64_t Scrub(SegmentId segment);
  // For a segment that may have been written from outside. Returns true if it is recorded, and its
  // native file is now right, or could be.
  bool Mend(SegmentId segment);
  // The same for one that may have lost its name. The next barrier syncs the file that now has it.
  bool Reclaim(SegmentId segment);
  // For a caller that has confirmed lineage, though not yet against the WAL. At a mount it throws
  // if a file cannot be healed. At any other time the copy can stand in for that file.
  RoundResult MendAll(SecondCopy& copy, const Round& round);
  // For a page that the last worker owed. Returns false if neither side has what was written.
  bool WriteAgain(PageId page);
  // Has the copy condemn the pages that the start gate found damaged.
  void RecordDamage();

  // These need the segment's lock.

  // Recorded bytes are verified. Those past the record's end are served as they are found.
  Bytes Read(SecondCopy* copy, SegmentId segment, uint64_t offset, size_t size);
  // The page's recorded bytes. Null if the native file is to be served as it is. Throws EIO if
  // neither side has them.
  SharedBytes VerifiedPage(Recorded& recorded, PageNumber page);
  // Restores a recorded segment that is missing or shorter than its record.
  std::optional<FileStatus> RestoreAndStat(SecondCopy* copy, SegmentId segment);
  // Checks the whole segment, and heals what it may. A failure to heal is only logged, because the
  // copy still serves. Returns false if the native file is to be served as it is: lineage is lost,
  // or no server runs and the file could be right.
  bool Heal(Recorded& recorded);
  bool MendLocked(SegmentId segment);
  // Records the segment as it is now, unless it is no regular file or too long.
  void RecordWhole(SecondCopy& copy, SegmentId segment);

 private:
  // For a caller that has confirmed lineage. Throws on failure.
  Remainder Treat(Recorded& recorded, const NativeSegment& native, const Treatment& treatment);
  PageSet RecordNativePages(Recorded& recorded, const Diagnosis& diagnosis, Occasion occasion);
  void KeepCopyInTrash(const Recorded& recorded);
  void WritePages(SegmentId segment, const NativeSegment& native,
                  const std::map<PageNumber, SharedBytes>& images, PageSet in_flight);
  std::vector<SegmentId> Suspects(SecondCopy& copy, const Round& round);
  void RecordWhatIsNew(const Recorded& recorded, const NativeSegment& native);
  void MendCopy(const Recorded& recorded, ByteView native, PageSet doubted);
  void Condemn(SegmentId segment, PageSet pages);

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  SegmentFiles& files_;
  DamageLedger& damage_;
  Trash& trash_;
  const Room& room_;
  Counters& counters_;
};

}  // namespace clogfs
