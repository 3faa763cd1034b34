#include "clogengine/audit/judge/row_needs.h"

namespace clogfs {

RowNeeds::RowNeeds(const Bounds& bounds, const Evidence& evidence, RowEvidence& rows,
                   Scratch& scratch, const NeedOptions& options)
    : bounds_(bounds),
      evidence_(evidence),
      rows_(rows),
      options_(options),
      fates_(scratch),
      multixacts_(scratch),
      members_(scratch) {}

bool RowNeeds::MayNeed(SegmentId segment) const {
  if (segment.slru == Slru::kXact) return rows_.MayName(EntriesOf(segment));
  return IsOffsets(segment.slru) ||
         (IsMembers(segment.slru) && members_.MayHave(EntriesOf(segment)));
}

// This is where the lack of a row becomes "no row needs it".
bool RowNeeds::IsNeeded(uint8_t uses, const SegmentCase& of, uint32_t index) const {
  const bool is_frozen_past =
      index < of.live_from && of.live_from < EntriesPerSegment(of.segment.slru);
  return (uses & kNeeded) != 0 || (!evidence_.coverage().HasAllRows() && !is_frozen_past);
}

void RowNeeds::NoteUse(uint8_t uses, const SegmentCase& of, uint32_t index, Basis basis) {
  const Slru slru = of.segment.slru;
  unverified_entries_ +=
      basis == kAsInTheFile && (uses & kNeeded) != 0 && !of.vouched[index / EntriesPerPage(slru)];
}

void RowNeeds::Take(const SegmentCase& of, Rebuilt& rebuilt, SegmentVerdict& verdict) {
  if (of.segment.slru == Slru::kXact) TakeXids(of, rebuilt, verdict);
  if (IsOffsets(of.segment.slru)) TakeOffsets(of, rebuilt, verdict.tally);
  if (IsMembers(of.segment.slru)) TakeMembers(of, rebuilt, verdict.tally);
}

void RowNeeds::TakeXids(const SegmentCase& of, Rebuilt& rebuilt, SegmentVerdict& verdict) {
  const Xid first = EntriesOf(of.segment).first;
  for (uint32_t i = 0; i < rebuilt.bases.size(); ++i) {
    const Basis basis = rebuilt.bases[i];
    if (basis == kUnknownBasis || basis == kDoubtedBasis)
      TakeUnknownXid(of, i, rebuilt, verdict.tally);
    const uint8_t uses = rows_.OfXid(first + i);
    if (basis > kAsInTheFile || uses == 0) continue;
    const PageNumber page = i / EntriesPerPage(Slru::kXact);
    const EntryValue status = GetEntry(Slru::kXact, rebuilt.content, i);
    const bool committed = status == kCommittedValue;
    uint8_t fate = committed ? kCommitted : kNotCommitted;
    // The file may have yet to get a recent outcome.
    const bool is_wrong =
        (uses & (committed ? kHintedAborted : kHintedCommitted)) != 0 &&
        (committed || status == kAbortedValue || bounds_.IsSettled(Slru::kXact, first + i));
    if (is_wrong && (basis != kAsInTheFile || !status.Empty())) {
      const bool is_proven = basis != kAsInTheFile || options_.trusts_files;
      verdict.hinted.set(page);
      ++(is_proven ? verdict.wrong_hints : verdict.doubted_hints);
      if (is_proven) fate |= kWronglyHinted;
    }
    if (basis == kHintBits && rebuilt.rewritten[page] &&
        ((of.lost | rebuilt.contradicted)[page] ||
         GetEntry(Slru::kXact, of.content, i) != status)) {
      ++verdict.by_hints;
      fate |= kByHints;
    }
    NoteUse(uses, of, i, basis);
    if ((of.taken_on_trust | of.fuller_in_a_copy)[page] && basis == kAsInTheFile &&
        status.Empty() && (uses & kNeeded) != 0) {
      verdict.on_trust += of.taken_on_trust[page];
      fate |= kUndecided;
    }
    if (options_.keeps_outcomes || fate > kNotCommitted) fates_.At(first + i) = fate;
  }
}

void RowNeeds::TakeUnknownXid(const SegmentCase& of, uint32_t index, Rebuilt& rebuilt,
                              Tally& tally) {
  const Xid xid = EntriesOf(of.segment).first + index;
  const uint8_t uses = rows_.OfXid(xid);
  const bool hinted_aborted = (uses & kHintedAborted) != 0;
  // A page that the server could read may be what made it call the transaction aborted.
  const bool may_be_misled = hinted_aborted && of.readable[index / EntriesPerPage(Slru::kXact)];
  const bool is_needed =
      IsNeeded(uses, of, index) || may_be_misled || rebuilt.bases[index] == kDoubtedBasis;
  tally.leads += hinted_aborted;
  tally.needed += is_needed;
  if (is_needed && uses != 0) fates_.At(xid) = kUndecided;
  // The file is to agree with the rows that have already been read.
  std::optional<EntryValue> status = is_needed ? options_.assume : std::nullopt;
  if (hinted_aborted && status) status = kAbortedValue;
  if ((uses & kHintedCommitted) != 0 && !hinted_aborted) status = kCommittedValue;
  // Recovery would drop a prepared transaction that has an outcome.
  if (status && (status != kAbortedValue || !evidence_.IsPrepared(xid)))
    PutEntry(Slru::kXact, rebuilt.content, index, *status);
}

void RowNeeds::TakeOffsets(const SegmentCase& of, Rebuilt& rebuilt, Tally& tally) {
  const Slru slru = of.segment.slru;
  const Entry first = EntriesOf(of.segment).first;
  for (auto i = static_cast<uint32_t>(rebuilt.bases.size()); i-- > 0;) {
    if (rebuilt.bases[i] == kUnusedBasis) continue;
    const Entry multixact = first + i;
    const uint8_t uses =
        rows_.multixacts().Get(multixact) | rows_.multixacts().Get(MultixactBefore(multixact));
    const bool is_unknown = rebuilt.bases[i] == kUnknownBasis;
    WideEntry offset = GetEntry(slru, rebuilt.content, i).main;
    if (uses != 0) multixacts_.At(multixact) = {offset, 0, is_unknown};
    NoteUse(uses, of, i, rebuilt.bases[i]);
    if (offset != 0) next_known_offset_ = {multixact, offset};
    tally.needed += is_unknown && IsNeeded(uses, of, i);
    if (is_unknown && (uses & kNeeded) == 0) {
      offset = Wrapped(members_slru_,
                       next_known_offset_.second - (next_known_offset_.first - multixact));
      PutEntry(slru, rebuilt.content, i, {offset});
    }
    if (multixact == offsets_.oldest_in_use)
      oldest_member_ = offset != 0 ? offset : next_known_offset_.second;
  }
}

void RowNeeds::TakeMembers(const SegmentCase& of, Rebuilt& rebuilt, Tally& tally) {
  constexpr EntryValue kEndedLock{2};  // The frozen XID, with the weakest mode.
  const WideEntry first = EntriesOf(of.segment).first;
  std::map<PageNumber, uint32_t> spare;
  for (uint32_t i = 0; i < rebuilt.bases.size(); ++i) {
    const bool is_unknown = rebuilt.bases[i] == kUnknownBasis;
    const uint8_t uses = members_.Get(first + i).uses;
    tally.needed += is_unknown && IsNeeded(uses, of, i);
    if (is_unknown && (uses & kNeeded) == 0) spare.emplace(i / EntriesPerPage(members_slru_), i);
    if (uses == 0) continue;
    NoteUse(uses, of, i, rebuilt.bases[i]);
    const EntryValue member = GetEntry(members_slru_, rebuilt.content, i);
    members_.At(first + i) = {
        static_cast<Xid>(member.extra >= kFirstUpdatingMode ? member.main : 0), uses, is_unknown};
  }
  for (const auto& [page, index] : spare) {
    if (IsBlank(PageOf(rebuilt.content, page)))
      PutEntry(members_slru_, rebuilt.content, index, kEndedLock);
  }
}

MemberRange RowNeeds::MembersOf(Entry multixact) const {
  const Entry following = MultixactAfter(multixact);
  return {members_slru_, Of(multixact).offset,
          following == offsets_.next ? bounds_.control.next_member : Of(following).offset};
}

void RowNeeds::Finish(Slru slru) {
  if (HoldsXids(slru)) return;
  rows_.multixacts().ForEach([&](Entry multixact, uint8_t uses) {
    const MemberRange range = MembersOf(multixact);
    Multixact note = Of(multixact);
    bool is_unknown = note.offset_is_unknown || Of(MultixactAfter(multixact)).offset_is_unknown;
    for (uint64_t i = 0; i < range.Size(); ++i) {
      Member& member = members_.At(range.At(i));
      member.uses |= uses;
      is_unknown |= member.is_unknown;
      note.updater = std::max(note.updater, member.updater);
    }
    if (IsOffsets(slru)) return;
    note.is_undecided = is_unknown && (uses & kNeeded) != 0;
    note.is_hollow = bounds_.shut_down && !is_unknown && note.updater == 0;
    any_undecided_ |= note.is_undecided;
    any_hollow_ |= note.is_hollow && (uses & kLookedUp) != 0;
    if (note.updater != 0) rows_.MarkXid(note.updater, uses);
    multixacts_.At(multixact) = note;
  });
}

}  // namespace clogfs
