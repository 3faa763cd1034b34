// Holds every segment in use against the evidence, and finds what that means for the rows.
//
// An entry that stays unknown is left empty, with two exceptions. Neither is ever read for a row:
// - VACUUM truncates the members by any multixact's offset, and would take a zero for the start of
//   all. So an unknown offset is made to lie just before the next that is known.
// - A page of members that would be blank gets one lock that ended long ago, or it would look lost.

#pragma once

#include "clogengine/audit/judge/entry_rules.h"
#include "clogengine/audit/report/check.h"

namespace clogfs {

// The pages of a report's errors are lost.
Troubles TroublesIn(const CheckReport& report);

// As far back as the WAL can tell of those pages, and of the blank or skipped ones.
WalDepth DepthFor(const ControlFile& control, const Troubles& troubles, const CheckReport& report);

struct CrossCheckWishes {
  Troubles troubles;
  // What a file is to be taken for, given what it has. May be null.
  std::function<Bytes(SegmentId, Bytes)> amend;
  // Called with each segment's result, before anything unknown is filled in. May be null.
  std::function<void(SegmentId, const Rebuilt&)> observe;
  std::optional<EntryValue> assume;  // The status of an unknown XID that a row needs.
  bool keeps_content = false;
  bool keeps_outcomes = false;  // Of every XID that a row names.
  bool trusts_files = false;    // A status in a sound page is enough to call a hint wrong.
};

// The entries of some rewritten pages.
struct Tally {
  void Add(const Tally& other);
  uint64_t FromSources() const;

  std::map<SourceId, uint64_t> by_source;
  std::map<SourceId, uint64_t> withheld;
  uint64_t kept = 0;  // As the file has them.
  uint64_t unknown = 0;
  uint64_t needed = 0;  // Those of the unknown ones on which rows depend.
  uint64_t leads = 0;   // Those of the unknown ones that rows are hinted to have aborted.
};

// Only for one about which there is something to say.
struct CheckedSegment {
  SegmentId segment;
  PageSet stale;
  PageSet contradicted;
  PageSet rewritten;
  PageSet changed;
  Tally tally;
  PageSet hinted;              // Rows have hints that contradict these pages, as they should be.
  uint64_t wrong_hints = 0;    // Transactions of which that is proven.
  uint64_t doubted_hints = 0;  // Those of which only the file says so.
  Scratch::Block content;
  size_t size = 0;
};

class CrossCheck {
 public:
  // Of a transaction that rows name.
  enum Fate : uint8_t { kCommitted = 1, kNotCommitted = 2, kWronglyHinted = 4, kUndecided = 8 };

  CrossCheck(const CheckReport& report, Evidence& evidence, CrossCheckWishes wishes);

  const std::vector<CheckedSegment>& segments() const { return segments_; }
  const std::vector<Disagreement>& disagreements() const { return disagreements_; }
  Bytes ContentOf(const CheckedSegment& segment) const;
  // The errors that the report lacks.
  std::vector<Finding> Findings() const;

  uint8_t FateOf(Xid xid) const { return fates_.Get(xid); }
  const Column<uint8_t>& fates() const { return fates_; }
  bool IsUndecided(Entry multixact) const { return multixacts_.Get(multixact).undecided; }
  // Whoever updated the rows that name it. 0 if that is not known.
  Xid UpdaterOf(Entry multixact) const { return multixacts_.Get(multixact).updater; }
  uint64_t undecided_multixacts() const { return undecided_multixacts_; }

 private:
  struct MultixactNote {
    WideEntry offset = 0;
    Xid updater = 0;
    bool offset_is_unknown = false;
    bool undecided = false;
  };
  struct MemberNote {
    Xid updater = 0;
    uint8_t marks = 0;  // Those of the multixact's rows.
    bool unknown = false;
  };

  void ExamineAll(Slru slru);
  std::optional<SegmentCase> CaseOf(SegmentId segment, PageSet needed) const;
  void Examine(const SegmentCase& of);
  void NoteXids(const SegmentCase& of, Rebuilt& rebuilt, CheckedSegment& examined);
  void NoteOffsets(const SegmentCase& of, Rebuilt& rebuilt, CheckedSegment& examined);
  void NoteMembers(const SegmentCase& of, Rebuilt& rebuilt, CheckedSegment& examined);
  void FitEnd(const SegmentCase& of, Rebuilt& rebuilt) const;
  void ForEachMember(Entry multixact, const std::function<void(WideEntry)>& take) const;
  void FindUpdaters();
  uint8_t MarksOfMultixact(Entry multixact) const;

  const CheckReport& report_;
  Evidence& evidence_;
  const ClusterView& view_;
  const CrossCheckWishes wishes_;
  const ControlFile control_;
  const Slru members_slru_;
  Entry oldest_multixact_;
  std::optional<WideEntry> oldest_member_;
  bool members_were_unchecked_ = false;
  // The oldest known offset of the segments done so far, with its multixact.
  std::pair<Entry, WideEntry> next_known_offset_;
  Column<uint8_t> fates_;
  Column<MultixactNote> multixacts_;
  WideColumn<MemberNote> members_;
  uint64_t undecided_multixacts_ = 0;
  uint64_t hollow_multixacts_ =
      0;  // Rows say that they have an updater, and sound pages have none.
  std::vector<CheckedSegment> segments_;
  std::vector<Disagreement> disagreements_;
};

}  // namespace clogfs
