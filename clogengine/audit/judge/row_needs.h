// Follows the rows to the entries that they need: a multixact leads to its members, and those to
// the transaction that updated the row. So it takes the offsets, the members and pg_xact in that
// order, each newest first.
//
// An entry that stays unknown is left empty, with two exceptions. Neither is ever read for a row:
// - VACUUM truncates the members by any multixact's offset, and would take a zero for the start of
//   all. So an unknown offset is made to lie just before the next that is known.
// - A page of members that would be blank gets one lock that ended long ago, or it would look lost.

#pragma once

#include "clogengine/audit/judge/verdicts.h"

namespace clogfs {

// Of a transaction that rows name.
enum Fate : uint8_t {
  kCommitted = 1,
  kNotCommitted = 2,
  kWronglyHinted = 4,
  kUndecided = 8,
  kByHints = 16
};

struct NeedOptions {
  std::optional<EntryValue> assume;  // The status of an unknown XID that a row needs.
  bool keeps_outcomes = false;       // Of every XID that a row names.
  bool trusts_files = false;         // A status in a sound page is enough to call a hint wrong.
};

class RowNeeds {
 public:
  struct Multixact {
    WideEntry offset = 0;
    Xid updater = 0;  // 0 if there is none, or it is not known.
    bool offset_is_unknown = false;
    bool is_undecided = false;
    bool is_hollow = false;  // Rows say that it has an updater, and sound pages have none.
  };

  RowNeeds(const Bounds& bounds, const Evidence& evidence, RowEvidence& rows, Scratch& scratch,
           const NeedOptions& options);

  // Counts what rows need of the segment, and fills in what is unknown.
  void Take(const SegmentCase& of, Rebuilt& rebuilt, SegmentVerdict& verdict);
  // After the last segment of the SLRU.
  void Finish(Slru slru);
  // False if the segment tells nothing of any row.
  bool MayNeed(SegmentId segment) const;

  // Empty until the offsets have been taken, or if no multixact is in use.
  std::optional<WideEntry> oldest_member() const { return oldest_member_; }
  const Column<uint8_t>& fates() const { return fates_; }
  Multixact Of(Entry multixact) const { return multixacts_.Get(multixact); }
  MemberRange MembersOf(Entry multixact) const;
  bool any_undecided_multixact() const { return any_undecided_; }
  bool any_hollow_multixact() const { return any_hollow_; }
  uint64_t unverified_entries() const { return unverified_entries_; }

 private:
  struct Member {
    Xid updater = 0;
    uint8_t uses = 0;  // Those of the multixact's rows.
    bool is_unknown = false;
  };

  void TakeXids(const SegmentCase& of, Rebuilt& rebuilt, SegmentVerdict& verdict);
  void TakeUnknownXid(const SegmentCase& of, uint32_t index, Rebuilt& rebuilt, Tally& tally);
  void TakeOffsets(const SegmentCase& of, Rebuilt& rebuilt, Tally& tally);
  void TakeMembers(const SegmentCase& of, Rebuilt& rebuilt, Tally& tally);
  void NoteUse(uint8_t uses, const SegmentCase& of, uint32_t index, Basis basis);
  bool IsNeeded(uint8_t uses, const SegmentCase& of, uint32_t index) const;

  const Bounds& bounds_;
  const Evidence& evidence_;
  RowEvidence& rows_;
  const NeedOptions options_;
  const Slru members_slru_ = MembersSlru(bounds_.start.version);
  const SlruBounds& offsets_ = bounds_.Of(OffsetsSlru(bounds_.start.version));

  std::optional<WideEntry> oldest_member_;
  // The oldest known offset of the segments done so far, with its multixact.
  std::pair<Entry, WideEntry> next_known_offset_{offsets_.next, bounds_.control.next_member};
  Column<uint8_t> fates_;
  Column<Multixact> multixacts_;
  WideColumn<Member> members_;
  bool any_undecided_ = false;
  bool any_hollow_ = false;
  uint64_t unverified_entries_ = 0;
};

}  // namespace clogfs
