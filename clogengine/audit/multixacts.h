// Reading multixacts from the native files.

#pragma once

#include <map>

#include "clogengine/audit/survey.h"
#include "clogengine/pg/slru_entry.h"

namespace clogfs {

// The counter skips 0.
constexpr Entry MultixactAfter(Entry multixact) { return std::max<Entry>(multixact + 1, 1); }
constexpr Entry MultixactBefore(Entry multixact) {
  return multixact == 1 ? ~Entry{0} : multixact - 1;
}

// Where a multixact's members begin and end, by its own offset and the next one's.
struct MemberRange {
  // Far more than any one multixact has.
  static constexpr Entry kMostMembers = 1 << 20;

  bool IsPossible() const { return begin != 0 && end != 0 && end - begin - 1 < kMostMembers; }

  Entry begin = 0;
  Entry end = 0;
};

// Past a daemon's mounts where that heals nothing. Empty if it is missing or cannot be read.
Bytes ReadSegment(const ClusterView& view, SegmentId segment, const SegmentFacts& facts);

// Keeps the segments that it has read, up to a limit.
class MultixactFiles {
 public:
  explicit MultixactFiles(const ClusterView& view) : view_(view) {}

  // Empty if its page is absent or damaged.
  EntryValue Get(Slru slru, Entry entry);
  MemberRange RangeOf(Entry multixact);

 private:
  const ClusterView& view_;
  std::map<SegmentId, Bytes> segments_;
};

}  // namespace clogfs
