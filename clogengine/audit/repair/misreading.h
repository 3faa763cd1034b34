// Which outcomes a server may have got wrong. A page that is absent gives it an error, and no wrong
// answer, so only those count that were there to be read.

#pragma once

#include "clogengine/audit/cluster/undo_folder.h"
#include "clogengine/audit/judge/judge.h"

namespace clogfs {

class Misreading {
 public:
  // `earlier` may be the record of a repair that has mended the pages already.
  Misreading(Judge& judge, const UndoFolder* earlier);

  bool Empty() const { return pages_.empty(); }
  // The first whose entry was wrong. Not if it is empty.
  Xid oldest() const { return oldest_; }
  bool HasPageOf(Xid xid) const { return pages_.contains(xid / kXidsOnAPage); }
  // Whether such a page has an XID of the span, or with `or_later`, one before its end.
  bool Meets(RowEvidence::Span xids, bool or_later = false) const;
  // A row has the wrong hint for it, or the file has lost the outcome that it once had.
  bool IsLost(Xid xid) const { return lost_.Contains(xid); }
  // The wrong page is still there, and has this outcome right.
  bool IsSpared(Xid xid) const { return unmended_.contains(xid / kXidsOnAPage) && !IsLost(xid); }

 private:
  static constexpr uint32_t kXidsOnAPage = EntriesPerPage(Slru::kXact);

  void Note(Xid xid);
  void Compare(Judge& judge, SegmentId segment);

  const Xid next_;
  Xid oldest_ = next_;
  std::set<uint32_t> pages_;
  std::set<uint32_t> unmended_;
  XidSet lost_;
};

}  // namespace clogfs
