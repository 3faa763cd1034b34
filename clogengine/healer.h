// Verifying recorded pages, and healing the native files from the copy.
//
// Invariants:
// - A page leaves here only if it has its recorded CRC.
// - The copy is preferred to native bytes only after lineage has been confirmed.
// - Native bytes are overwritten only once they are durably in the trash, and never at rest.
// - A file is never extended past a page that is lost, since the hole would read as zeros.
//
// Callers hold the segment's lock.

#pragma once

#include "clogengine/counters.h"
#include "clogengine/damage_history.h"
#include "clogengine/lineage.h"
#include "clogengine/native_directory.h"
#include "clogengine/trash.h"

namespace clogfs {

// A recorded segment, and the copy that records it.
struct Recorded {
  SecondCopy& copy;
  SegmentId segment;
  SegmentSummary summary;
};

// Empty if the segment is not recorded, or `copy` is null.
std::optional<Recorded> FindRecorded(SecondCopy* copy, SegmentId segment);

// The recorded pages that the native content lacks or has wrong.
PageSet DamagedPages(const SegmentSummary& summary, ByteView native);

// A recorded segment's native file.
struct NativeSegment {
  std::optional<Bytes> content;  // Empty if the file is missing. Zeros stand for unreadable pages.
  PageSet damaged;
};

class Healer {
 public:
  Healer(NativeDirectories& natives, Lineage& lineage, const ServerTracker& servers, Trash& trash,
         DamageHistory& history, Counters& counters)
      : natives_(natives),
        lineage_(lineage),
        servers_(servers),
        trash_(trash),
        history_(history),
        counters_(counters) {}

  // The page's recorded bytes. Null if lineage turns out to be lost, which leaves the native file
  // as the only truth. Throws EIO if neither side has them.
  SharedBytes VerifiedPage(const Recorded& recorded, PageNumber page);

  // Changes nothing.
  NativeSegment Examine(const Recorded& recorded);

  // Checks the whole segment, and heals what it can. A failure to heal is only logged, because the
  // copy still serves. Returns false if lineage turns out to be lost.
  bool Heal(const Recorded& recorded);

  // For recovery, which has confirmed lineage: heals, and also writes the `unsettled` pages again,
  // in case an error in syncing them died with the last daemon. Throws on failure.
  void Restore(const Recorded& recorded, PageSet unsettled);

 private:
  std::string PathOf(SegmentId segment) const;

  NativeDirectories& natives_;
  Lineage& lineage_;
  const ServerTracker& servers_;
  Trash& trash_;
  DamageHistory& history_;
  Counters& counters_;
};

}  // namespace clogfs
