#include "clogengine/audit/report/impact.h"

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/horizons.h"
#include "clogengine/audit/judge/judge.h"
#include "clogengine/audit/multixacts.h"
#include "clogengine/audit/wal_scan.h"

namespace clogfs {
namespace {

// How many entries rows may name beyond the last that is known of, where the WAL does not tell.
constexpr Entry kMostHandedOutUnseen = 100'000'000;

// A bit for each page of the SLRUs that rows lead to.
class PageMarks {
 public:
  void Add(Slru slru, EntryRange range) {
    const PageId last = PageHolding(slru, range.last);
    for (PageId first = PageHolding(slru, range.first);;
         first = PageHolding(slru, EntriesOf(first.segment).last + 1)) {
      const bool ends = first.segment == last.segment && first.page <= last.page;
      Add(first.segment,
          FirstPages(ends ? last.page + 1 : kPagesPerSegment) & ~FirstPages(first.page));
      if (ends) break;
    }
  }

  void Add(SegmentId segment, PageSet pages) {
    if (pages.any()) pages_[segment] |= pages;
  }

  bool Has(Slru slru, WideEntry entry) const {
    const PageId page = PageHolding(slru, entry);
    const auto marked = pages_.find(page.segment);
    return marked != pages_.end() && marked->second[page.page];
  }

 private:
  std::map<SegmentId, PageSet> pages_;
};

class ImpactSearch {
 public:
  ImpactSearch(const ClusterView& view, const ImpactQuestion& question)
      : view_(view),
        control_(WithTrueOldestXid(view.control, *view.folder, view.data.version)),
        offsets_(OffsetsSlru(view.data.version)),
        locks_last_(LocksLast(view)),
        files_are_whole_(IsShutDown(view)),
        asks_of_damage_(question.segments.empty() && question.xids.empty()),
        asked_segments_(question.segments.begin(), question.segments.end()),
        multixacts_(view) {
    for (const SegmentId segment : question.segments) asked_.Add(segment.slru, EntriesOf(segment));
    for (const GivenXid given : question.xids) {
      const bool of_this_turn = !given.epoch || WidenXid(control_, given.xid) >> 32 == *given.epoch;
      if (of_this_turn) asked_xids_.insert(given.xid);
      asked_segments_.insert(PageHolding(Slru::kXact, given.xid).segment);
    }
  }

  Impact Run(const CheckReport& report, const Meter& meter) {
    FindDamage(report, meter);
    if (!knows_last_xid_) xids_in_use_ = XidsInUseByNow();
    const Entry allowed = xids_in_use_;
    Count(meter);
    // A running server hands out more meanwhile, and will again during a second look.
    const auto is_damaged = [](const AffectedRelation& one) { return one.damaged.rows > 0; };
    if (view_.server_runs && std::ranges::any_of(impact_.relations, is_damaged)) {
      xids_in_use_ = std::max(allowed, XidsInUseByNow());
      xids_in_use_ += 2 * (xids_in_use_ - allowed);
      if (xids_in_use_ != allowed) Count(meter);
    }
    return std::move(impact_);
  }

 private:
  // What a row needs, as it is being worked out.
  struct Needs {
    bool asked = false;
    bool damaged_page = false;
    bool damaged_row = false;
  };

  void Count(const Meter& meter) {
    TableScan scan(view_, impact_.passed_over, meter);
    impact_.meets_damage = false;
    impact_.relations =
        TakeCensus(view_, scan, [this](const HeapRow& row) { return StateOf(row); });
    impact_.complete = scan.complete();
  }

  Entry XidsInUseByNow() const {
    const RecentWal recent = ReadRecentWal(view_);
    const Xid next = recent.complete ? recent.next_xid + kMostXidsUnlogged
                                     : control_.next_xid + kMostHandedOutUnseen;
    return next - control_.oldest_xid;
  }

  void NoteDamaged(SegmentId segment) {
    if (asks_of_damage_ || asked_segments_.contains(segment))
      impact_.damaged_segments.insert(segment);
  }

  void FindDamage(const CheckReport& report, const Meter& meter) {
    for (const Finding& finding : report.findings) {
      if (!finding.verdict) continue;
      const Verdict& verdict = *finding.verdict;
      if (SeverityOf(finding.kind) == Severity::kError) NoteDamaged(verdict.segment);
      if (SeverityOf(finding.kind) == Severity::kError || finding.kind == FindingKind::kBlank) {
        damaged_.Add(verdict.segment, verdict.pages);
      } else if (finding.kind == FindingKind::kSkipped) {
        damaged_.Add(verdict.segment.slru, EntriesOf(verdict));
      }
    }
    const Outside own = OpenOutside(view_, {});
    Evidence evidence(view_, own, {.wal = {WalDepth::OfAllInUse(control_)}, .read_rows = false},
                      meter);
    const CrossCheck cross_check(report, evidence, {TroublesIn(report)});
    for (const CheckedSegment& one : cross_check.segments()) {
      damaged_.Add(one.segment, one.stale | one.contradicted);
      if ((one.stale | one.contradicted).any()) NoteDamaged(one.segment);
    }
    knows_last_xid_ = evidence.UnusedFrom().has_value();
    const Entry margin = knows_last_xid_ ? 0 : kMostHandedOutUnseen;
    xids_in_use_ = evidence.wal().Next(Slru::kXact) - control_.oldest_xid;
    multixacts_in_use_ = evidence.wal().Next(offsets_) + margin - control_.oldest_multixact;
  }

  bool IsInUse(Xid xid) const { return xid - control_.oldest_xid < xids_in_use_; }

  void LookUp(Xid xid, Needs& needs) const {
    needs.asked |= asked_.Has(Slru::kXact, xid) || asked_xids_.contains(xid);
    needs.damaged_page |= damaged_.Has(Slru::kXact, xid);
    needs.damaged_row |= !IsInUse(xid);
  }

  void LookUpMultixact(const HeapRow& row, Needs& needs) {
    const Entry multixact = row.xmax;
    const bool in_use = multixact - control_.oldest_multixact < multixacts_in_use_;
    // The server takes so old a lock to have ended.
    if (!in_use && row.OnlyLocked() && Precedes(multixact, control_.oldest_multixact)) return;
    needs.damaged_row |= !in_use;
    for (const Entry entry : {multixact, MultixactAfter(multixact)}) {
      if (entry == control_.next_multixact) continue;
      needs.asked |= asked_.Has(offsets_, entry);
      needs.damaged_page |= damaged_.Has(offsets_, entry);
    }
    const MemberRange range = in_use ? multixacts_.RangeOf(multixact) : MemberRange();
    bool has_updater = false;
    for (uint64_t i = 0; i < range.Size(); ++i) {
      const WideEntry member = range.At(i);
      needs.asked |= asked_.Has(range.slru, member);
      needs.damaged_page |= damaged_.Has(range.slru, member);
      if (damaged_.Has(range.slru, member) || row.OnlyLocked()) continue;
      const EntryValue value = multixacts_.Get(range.slru, member);
      if (value.extra < kFirstUpdatingMode) continue;
      has_updater = true;
      LookUp(static_cast<Xid>(value.main), needs);
    }
    // As a repair leaves a multixact that nothing told of.
    needs.damaged_row |=
        files_are_whole_ && !row.OnlyLocked() && !has_updater && !needs.damaged_page;
  }

  RowState StateOf(const HeapRow& row) {
    const std::optional<Mention> inserter = row.Inserter();
    const bool stands = !inserter || (inserter->hint == Hint::kCommitted && IsInUse(row.xmin));
    if ((stands && row.xmax == 0) || row.InsertIsKnownToHaveFailed()) return RowState::kUnaffected;
    Needs needs;
    const Lookups lookups(row, locks_last_);
    if (lookups.inserter) LookUp(*lookups.inserter, needs);
    if (lookups.deleter) LookUp(*lookups.deleter, needs);
    if (lookups.multixact) LookUpMultixact(row, needs);
    // A hint spares the lookup, but VACUUM still stops at such an XID.
    for (const std::optional<Xid> xid : {row.CommittedInserter(), row.CommittedDeleter()}) {
      if (xid && !IsInUse(*xid)) LookUp(*xid, needs);
    }
    const bool meets_damage = needs.damaged_page || needs.damaged_row;
    if (!(asks_of_damage_ ? meets_damage : needs.asked)) return RowState::kUnaffected;
    impact_.meets_damage |= meets_damage;
    return needs.damaged_row ? RowState::kDamaged : RowState::kAffected;
  }

  const ClusterView& view_;
  const ControlFile control_;
  const Slru offsets_;
  const bool locks_last_;
  const bool files_are_whole_;
  const bool asks_of_damage_;
  std::set<SegmentId> asked_segments_;
  std::set<Xid> asked_xids_;
  PageMarks asked_;
  PageMarks damaged_;
  bool knows_last_xid_ = false;
  // How many there are, from the oldest.
  Entry xids_in_use_ = 0;
  Entry multixacts_in_use_ = 0;
  MultixactFiles multixacts_;
  Impact impact_;
};

}  // namespace

Impact AssessImpact(const ClusterView& view, const CheckReport& report,
                    const ImpactQuestion& question, const Meter& meter) {
  return ImpactSearch(view, question).Run(report, meter);
}

}  // namespace clogfs
