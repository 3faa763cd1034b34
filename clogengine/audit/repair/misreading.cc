#include "clogengine/audit/repair/misreading.h"

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr uint32_t kOutcomesOnAPage = EntriesPerPage(Slru::kXact);

// Both ends count.
struct XidRun {
  Xid first = 0;
  Xid last = 0;
};

}  // namespace

Misreading::Misreading(Judge& judge, ByteView earlier)
    : next_(judge.bounds().Of(Slru::kXact).next) {
  for (const SegmentVerdict& one : judge.verdicts().segments) {
    if (one.segment.slru == Slru::kXact && (one.rebuilt | one.restoration.pages).any())
      Compare(judge, one.segment);
  }
  for (size_t at = 0; at + sizeof(XidRun) <= earlier.size(); at += sizeof(XidRun)) {
    const XidRun run{GetAt<Xid>(earlier, at), GetAt<Xid>(earlier, at + sizeof(Xid))};
    for (Xid xid = run.first; !Follows(xid, run.last); ++xid) of_the_files_.Add(xid);
  }
  of_the_files_.ForEach([this](Xid xid) { Add(xid); });
  judge.needs().fates().ForEach([this](Xid xid, uint8_t fate) {
    if ((fate & kWronglyHinted) != 0) Add(xid);
  });
}

void Misreading::Add(Xid xid) {
  if (!lost_.AnyOnPageOf(xid)) page_starts_.insert(Distance(next_, xid - xid % kOutcomesOnAPage));
  lost_.Add(xid);
  if (Precedes(xid, oldest_)) oldest_ = xid;
}

// A recent outcome may be lacking only because no checkpoint has written it.
void Misreading::Compare(Judge& judge, SegmentId segment) {
  const Bytes found = judge.view().survey->Read(segment, 0, kSegmentBytes);
  const Bytes right = found.empty() ? Bytes() : judge.ImageOf(segment);
  for (uint32_t i = 0; i < found.size() / kPageBytes * kOutcomesOnAPage; ++i) {
    const Xid xid = EntriesOf(segment).first + i;
    if ((GetEntry(Slru::kXact, found, i) == kCommittedValue) !=
            (GetEntry(Slru::kXact, right, i) == kCommittedValue) &&
        xid >= kFirstNormalXid && Precedes(xid, next_) &&
        (judge.bounds().IsSettled(Slru::kXact, xid) ||
         judge.evidence().ClaimFor(Slru::kXact, xid).strength == Strength::kBinding))
      of_the_files_.Add(xid);
  }
}

Bytes Misreading::Record() const {
  std::vector<XidRun> runs;
  of_the_files_.ForEach([&](Xid xid) {
    if (runs.empty() || runs.back().last + 1 != xid) runs.push_back({xid});
    runs.back().last = xid;
  });
  Bytes record;
  for (const auto& [first, last] : runs) {
    Put(record, first);
    Put(record, last);
  }
  return record;
}

bool Misreading::Meets(RowEvidence::Span xids) const {
  const auto start = page_starts_.upper_bound(
      static_cast<int32_t>(std::max<int64_t>(int64_t{xids.oldest} - kOutcomesOnAPage, INT32_MIN)));
  return start != page_starts_.end() && *start <= xids.newest;
}

}  // namespace clogfs
