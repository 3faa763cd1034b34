// Which outcomes a server may have got wrong. A page that is absent gives it an error, and no wrong
// answer, so only those count that were there to be read.

#pragma once

#include "clogengine/audit/judge/judge.h"

namespace clogfs {

class Misreading {
 public:
  // `earlier` is the record of a repair that has mended such pages already.
  Misreading(Judge& judge, ByteView earlier);

  Bytes Record() const;
  // Rows have the wrong hint for these, or the file has lost the outcome that it once had.
  const XidSet& lost() const { return lost_; }
  Xid oldest() const { return oldest_; }
  // Whether a page with one of those has an XID of the span.
  bool Meets(RowEvidence::Span xids) const;
  // The file was seen to have this outcome right, beside others that it had lost.
  bool IsSpared(Xid xid) const { return of_the_files_.AnyOnPageOf(xid) && !lost_.Contains(xid); }

 private:
  void Compare(Judge& judge, SegmentId segment);
  void Add(Xid xid);

  const Xid next_;
  Xid oldest_ = next_;
  XidSet of_the_files_;
  XidSet lost_;
  std::set<int32_t> page_starts_;  // As distances from the next XID.
};

}  // namespace clogfs
