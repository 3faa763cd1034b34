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

#include <bitset>
#include <set>

#include "clogengine/counters.h"
#include "clogengine/lineage.h"
#include "clogengine/native_directory.h"
#include "clogengine/trash.h"

namespace clogfs {

using PageSet = std::bitset<kPagesPerSegment>;

// A recorded segment, and the copy that records it.
struct Recorded {
  SecondCopy& copy;
  SegmentId segment;
  SegmentSummary summary;
};

// The recorded pages that the native content lacks or has wrong.
PageSet DamagedPages(const SegmentSummary& summary, ByteView native);

class Healer {
 public:
  Healer(NativeDirectories& natives, Lineage& lineage, const ServerTracker& servers, Trash& trash,
         Counters& counters)
      : natives_(natives),
        lineage_(lineage),
        servers_(servers),
        trash_(trash),
        counters_(counters) {}

  // The page's recorded bytes. Null if lineage turns out to be lost, which leaves the native file
  // as the only truth. Throws EIO if neither side has them.
  SharedBytes VerifiedPage(const Recorded& recorded, PageNumber page);

  // Checks the whole segment, and heals what it can. A failure to heal is only logged, because the
  // copy still serves. Returns false if lineage turns out to be lost.
  bool Heal(const Recorded& recorded);

  // For recovery, which has confirmed lineage: heals, and also writes the `unsettled` pages again,
  // in case an error in syncing them died with the last daemon. Throws on failure.
  void Restore(const Recorded& recorded, PageSet unsettled);

  // Recorded pages for which neither side had the right bytes when they were last looked at.
  size_t LostPages() const;
  // For when the segment's record is dropped or replaced.
  void ForgetLosses(SegmentId segment);
  void ForgetAllLosses();

 private:
  // Empty if the file is missing.
  std::optional<Bytes> ReadNative(SegmentId segment);
  void Rewrite(const Recorded& recorded, const std::optional<Bytes>& native, PageSet unsettled);
  void NoteLoss(PageId page);
  std::string PathOf(SegmentId segment) const;

  NativeDirectories& natives_;
  Lineage& lineage_;
  const ServerTracker& servers_;
  Trash& trash_;
  Counters& counters_;

  mutable std::mutex mutex_;
  std::set<PageId> lost_;
};

}  // namespace clogfs
