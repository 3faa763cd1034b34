#include "clogengine/rules/witness.h"

#include "clogengine/pg/page_content.h"

namespace clogfs {
namespace {

// The outcomes on a page of pg_xact. One that no server wrote has none.
std::vector<Difference> OutcomesOn(PageId page, ByteView image) {
  if (page.segment.slru != Slru::kXact || !IsPossible(page, image)) return {};
  std::vector<Difference> outcomes = Differences(page, image, {});
  std::erase_if(outcomes, [](const Difference& place) { return !place.OnlyInOne(); });
  return outcomes;
}

bool MayHaveRecentOutcomes(const Witness& witness, PageId page, const Provenance& provenance) {
  const EntryRange xids = EntriesOf(page.segment, page.page, page.page);
  const auto prepared = witness.wal->prepared.lower_bound(xids.first);
  return witness.IsNew(Slru::kXact, xids.last) ||
         provenance.LateSince(witness.control.checkpoint) != nullptr ||
         (prepared != witness.wal->prepared.end() && *prepared <= xids.last);
}

// An abort need not be flushed, and means the same as no outcome, unless the XID is prepared.
bool IsConfirmed(const Witness& witness, const Difference& outcome, const Provenance& provenance) {
  if (witness.wal->prepared.contains(outcome.entry)) return false;
  return outcome.one != Difference::Value::kCommitted ||
         witness.wal->committed.Contains(outcome.entry) ||
         !witness.IsRecent(Slru::kXact, outcome.entry, provenance);
}

}  // namespace

Witness Witness::Of(const ControlFile& control, const WalSource& read_wal) {
  return {control, control.IsShutDown() ? std::nullopt : std::optional(read_wal(control))};
}

bool Witness::IsNew(Slru slru, WideEntry entry) const {
  return !Precedes(slru, entry, NextEntry(control, slru));
}

bool Witness::IsRecent(Slru slru, WideEntry entry, const Provenance& provenance) const {
  if (!wal) return false;
  if (IsNew(slru, entry)) return true;
  if (!HoldsXids(slru)) return false;
  const LateXids* late = provenance.LateSince(control.checkpoint);
  return (late != nullptr && late->Contains(entry)) || wal->committed.Contains(entry) ||
         wal->aborted.Contains(entry);
}

Bytes Witness::AsOfCheckpoint(PageId page, Bytes image, const Provenance& provenance) const {
  for (const Difference& outcome : OutcomesOn(page, image)) {
    if (IsRecent(Slru::kXact, outcome.entry, provenance)) TakePlace(outcome, {}, image);
  }
  return image;
}

bool WasFoundFullOfCommits(const SegmentSummary& summary, PageNumber page) {
  static const uint32_t kOfCommits = Crc32c(Bytes(kPageBytes, '\x55'));
  return summary.crcs.at(page) == kOfCommits && summary.provenance.IsFound(page);
}

CopyCheck CheckCopy(const Witness& witness, SecondCopy& copy) {
  CopyCheck check;
  if (!witness.wal) return check;
  for (const SegmentId segment : copy.Segments()) {
    if (segment.slru != Slru::kXact) break;
    SegmentSummary summary = copy.Summary(segment).value_or(SegmentSummary{});
    for (PageNumber page = 0; page < summary.Pages(); ++page) {
      if (!MayHaveRecentOutcomes(witness, {segment, page}, summary.provenance)) continue;
      const SharedBytes image = copy.GoodPage({segment, page}, summary);
      if (!image) continue;  // Nothing can be healed from it either.
      Bytes corrected = *image;
      for (const Difference& outcome : OutcomesOn({segment, page}, *image)) {
        if (!IsConfirmed(witness, outcome, summary.provenance)) TakePlace(outcome, {}, corrected);
      }
      if (corrected == *image) continue;
      check.confirmed = false;
      // Corrected, a made-up page would pass for a real one.
      if (WasFoundFullOfCommits(summary, page)) continue;
      summary.crcs.at(page) = Crc32c(corrected);
      check.corrections.push_back({segment, summary, page, {Share(std::move(corrected))}});
    }
  }
  return check;
}

void NoteLateXids(const ControlFile& control, PageId page, ByteView before, ByteView after,
                  Provenance& provenance) {
  const LateXids* known = provenance.LateSince(control.checkpoint);
  std::optional<LateXids> late;
  // Most of the page may have changed, but only in new transactions.
  const Xid first = EntriesOf(page.segment, page.page).first;
  const uint32_t old_xids =
      std::min<uint32_t>(control.next_xid - first, EntriesPerPage(Slru::kXact));
  for (uint32_t i = 0; i < old_xids; i += LateXids::kXidsPerMask) {
    LateXids::Mask ended = EndedAmong(after, i) & ~EndedAmong(before, i);
    if (old_xids - i < LateXids::kXidsPerMask) ended &= (LateXids::Mask{1} << (old_xids - i)) - 1;
    if (ended == 0) continue;
    if (!late) late = known != nullptr ? *known : LateXids{control.checkpoint};
    late->Add(first + i, ended);
  }
  if (late) provenance.late = std::make_shared<const LateXids>(std::move(*late));
  if (!late && known == nullptr) provenance.late = nullptr;
}

}  // namespace clogfs
