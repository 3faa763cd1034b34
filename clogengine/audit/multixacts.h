// Reading multixacts from the native files.

#pragma once

#include <map>

#include "clogengine/audit/cluster/survey.h"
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

  // 0 unless the two offsets can be right.
  uint64_t Size() const {
    const uint64_t size = Steps(slru, begin, end);
    return begin != 0 && end != 0 && size <= kMostMembers ? size : 0;
  }
  WideEntry At(uint64_t index) const { return Wrapped(slru, begin + index); }

  Slru slru = Slru::kMembers;
  WideEntry begin = 0;
  WideEntry end = 0;
};

// Past a daemon's mounts where that heals nothing. Empty if it is missing or cannot be read.
Bytes ReadSegment(const ClusterView& view, SegmentId segment, const SegmentFacts& facts);

// Keeps the segments that it has read, up to a limit.
class MultixactFiles {
 public:
  explicit MultixactFiles(const ClusterView& view) : view_(view) {}

  // Empty if its page is absent or damaged.
  EntryValue Get(Slru slru, WideEntry entry);
  MemberRange RangeOf(Entry multixact);

 private:
  const ClusterView& view_;
  std::map<SegmentId, Bytes> segments_;
};

}  // namespace clogfs
