#include "clogengine/audit/repair/misreading.h"

namespace clogfs {
namespace {

// Those that have committed by only one of the two, on the pages that the first has.
template <typename Take>
void ForEachDifference(SegmentId segment, ByteView found, ByteView right, const Take& take) {
  const Xid first = EntriesOf(segment).first;
  for (uint32_t i = first == 0 ? kFirstNormalXid : 0;
       i < found.size() / kPageBytes * EntriesPerPage(Slru::kXact); ++i) {
    if ((GetEntry(Slru::kXact, found, i) == kCommittedValue) !=
        (GetEntry(Slru::kXact, right, i) == kCommittedValue))
      take(first + i);
  }
}

}  // namespace

Misreading::Misreading(Judge& judge, const UndoFolder* earlier)
    : next_(judge.bounds().Of(Slru::kXact).next) {
  for (const SegmentVerdict& one : judge.verdicts().segments) {
    if (one.segment.slru == Slru::kXact && (one.rebuilt | one.restoration.pages).any())
      Compare(judge, one.segment);
  }
  judge.needs().fates().ForEach([this](Xid xid, uint8_t fate) {
    if ((fate & kWronglyHinted) == 0) return;
    lost_.Add(xid);
    Note(xid);
  });
  // Once hints have been mended, the rows are as a repair has decided.
  if (earlier == nullptr || earlier->PageBatches() > 0) return;
  for (const UndoEntry& entry : earlier->Entries()) {
    if (entry.segment.slru != Slru::kXact) continue;
    const Bytes before = earlier->Before(entry).value_or("");
    const Bytes now = judge.view().survey->Read(entry.segment, 0, kSegmentBytes);
    ForEachDifference(entry.segment, before, now, [this](Xid xid) { Note(xid); });
  }
}

void Misreading::Note(Xid xid) {
  pages_.insert(xid / kXidsOnAPage);
  if (Precedes(xid, oldest_)) oldest_ = xid;
}

// A recent outcome may be lacking only because no checkpoint has written it.
void Misreading::Compare(Judge& judge, SegmentId segment) {
  const Bytes found = judge.view().survey->Read(segment, 0, kSegmentBytes);
  if (found.empty()) return;
  ForEachDifference(segment, found, judge.ImageOf(segment), [&](Xid xid) {
    if (!judge.bounds().IsSettled(Slru::kXact, xid) || !Precedes(xid, next_)) return;
    lost_.Add(xid);
    unmended_.insert(xid / kXidsOnAPage);
    Note(xid);
  });
}

bool Misreading::Meets(RowEvidence::Span xids, bool or_later) const {
  return std::ranges::any_of(pages_, [&](uint32_t page) {
    const int64_t first = Distance(next_, page * kXidsOnAPage);
    return first <= xids.newest && (or_later || first + kXidsOnAPage > xids.oldest);
  });
}

}  // namespace clogfs
