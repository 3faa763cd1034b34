#include "clogengine/audit/judge/row_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/audit/cluster/links.h"

namespace clogfs {
namespace {

class PageMarks : public PagesBySegment {
 public:
  bool Has(Slru slru, WideEntry entry) const {
    const PageId page = PageHolding(slru, entry);
    const auto marked = find(page.segment);
    return marked != end() && marked->second[page.page];
  }
};

class RowRules {
 public:
  RowRules(const ClusterView& view, const Bounds& bounds, ClusterEvidence& evidence,
           const RowNeeds& needs, const Verdicts& so_far, const Question& asked)
      : view_(view), bounds_(bounds), evidence_(evidence), needs_(needs) {
    for (const SegmentId segment : asked.segments) asked_[segment].set();
    for (const GivenXid given : asked.xids) {
      if (!given.epoch || bounds.HasPlace(given)) asked_xids_.insert(given.xid);
    }
    // Where only some entries are in doubt, or hints are, those tell which rows are at stake.
    for (const Finding& one : so_far.findings) {
      const bool is_by_entry =
          one.kind == FindingKind::kHinted || one.kind == FindingKind::kDoubtedOutcome ||
          one.kind == FindingKind::kDoubtedZeros || one.kind == FindingKind::kFullerCopy;
      reads_all_ |= one.kind == FindingKind::kFullerCopy;
      if (one.kind == FindingKind::kOldWal)
        other_cause_ = "the WAL and pg_control are older than the tables";
      if (one.kind == FindingKind::kWrongCounters)
        other_cause_ = "pg_control has the wrong counters";
      if (one.IsError() && one.verdict && !is_by_entry)
        damaged_[one.verdict->segment] |= one.verdict->pages;
    }
    for (const SegmentVerdict& one : so_far.segments) {
      for (const PageNumber page : Numbers(one.restoration.pages | one.rebuilt))
        has_page_[{one.segment, page}] = true;
    }
    reads_all_ |= !asked.Empty() || needs.any_hollow_multixact() || !damaged_.empty() ||
                  std::ranges::any_of(so_far.segments, [](const SegmentVerdict& one) {
                    return one.tally.needed + one.wrong_hints + one.by_hints + one.on_trust > 0;
                  });
  }

  AffectedTables Run() {
    AffectedTables all;
    const std::array lists = {&all.affected, &all.asked, &all.undecided, &all.by_hints};
    const std::vector<Table>& tables = evidence_.tables().all();
    for (size_t i = 0; i < tables.size(); ++i) {
      if (!reads_all_ && !MayBeDamaged(tables[i], evidence_.rows().SpansOf(i))) continue;
      const std::array<AffectedRelation, 4> found = Count(tables[i]);
      for (size_t list = 0; list < lists.size(); ++list) {
        if (found[list].affected.rows + found[list].vacuum_rows > 0)
          lists[list]->push_back(found[list]);
      }
    }
    for (auto* list : lists)
      std::ranges::stable_sort(*list, std::greater(),
                               [](const AffectedRelation& one) { return one.affected.rows; });
    return all;
  }

 private:
  // What some of a row's entries come to.
  struct Lookups {
    bool damage = false;
    bool asked = false;
  };
  struct RowState {
    Lookups to_read;
    Lookups to_freeze;
    uint8_t fates = 0;
    bool lacks_multixact = false;
    bool is_damaged = false;
    bool is_past_cure = false;
  };
  // The table and the page at hand.
  struct Place {
    const Table& table;
    bool is_final = false;   // Replay will not freeze its rows.
    bool is_recent = false;  // A server has changed it since the WAL was read.
    Horizon oldest = table.horizon;
    std::optional<Xid> removed_xid;
  };

  bool MayBeDamaged(const Table& table, const RowEvidence::Spans& spans) const {
    const auto is_outside = [&](Slru slru, RowEvidence::Span span, Entry horizon) {
      const SlruBounds& of = bounds_.Of(slru);
      return span.oldest < Distance(of.next, of.oldest_in_use) ||
             (horizon != 0 && span.oldest < Distance(of.next, horizon)) ||
             span.newest >= Distance(of.next, evidence_.FutureFrom(slru));
    };
    return is_outside(Slru::kXact, spans.xids, table.horizon.xid) ||
           is_outside(offsets_, spans.multixacts, table.horizon.multixact);
  }

  // The server refuses a multixact from before the oldest, even if its page is still there.
  bool IsGone(Slru slru, Entry entry) {
    if (!Precedes(entry, bounds_.Of(slru).oldest_in_use)) return false;
    if (slru != Slru::kXact) return true;
    const auto [known, is_new] = has_page_.try_emplace(PageHolding(slru, entry));
    if (is_new) known->second = HasPageOf(view_, slru, entry);
    return !known->second;
  }

  void JudgeAge(Slru slru, Entry entry, Place& place, RowState& state) {
    if (!place.table.IsListed()) return;
    const auto part = slru == Slru::kXact ? &Horizon::xid : &Horizon::multixact;
    const Entry horizon = place.table.horizon.*part;
    const bool is_future = !Precedes(entry, evidence_.FutureFrom(slru, place.is_recent));
    const bool is_gone = place.is_final && IsGone(slru, entry);
    if (!is_future && !is_gone && !(place.is_final && horizon != 0 && Precedes(entry, horizon)))
      return;
    state.is_damaged = true;
    state.is_past_cure |= is_future || is_gone;
    if (is_gone && slru == Slru::kXact &&
        (!place.removed_xid || Precedes(entry, *place.removed_xid)))
      place.removed_xid = entry;
    if (Precedes(entry, place.oldest.*part)) place.oldest.*part = entry;
  }

  void LookUp(Slru slru, WideEntry entry, Lookups& lookups) const {
    lookups.damage |= damaged_.Has(slru, entry);
    lookups.asked |=
        asked_.Has(slru, entry) || (slru == Slru::kXact && asked_xids_.contains(entry));
  }

  // VACUUM looks up what it is about to freeze, whatever the hints say. It just removes a dead row.
  RowState StateOf(const HeapRow& row, Place& place) {
    RowState state;
    const std::optional<Mention> inserter = row.Inserter();
    const std::optional<Mention> deleter = row.Deleter();
    const RowNeeds::Multixact multixact =
        row.Multixact() ? needs_.Of(row.xmax) : RowNeeds::Multixact();
    const Xid updater = deleter ? deleter->entry : row.UpdatingMultixact() ? multixact.updater : 0;
    state.fates = (inserter ? needs_.fates().Get(row.xmin) : 0) | needs_.fates().Get(updater);
    if (row.InsertIsKnownToHaveFailed()) return state;

    Lookups none;
    Lookups& to_freeze = deleter && deleter->hint == Hint::kCommitted ? none : state.to_freeze;
    if (inserter) {
      LookUp(Slru::kXact, row.xmin, inserter->hint == Hint::kNone ? state.to_read : to_freeze);
      JudgeAge(Slru::kXact, row.xmin, place, state);
    }
    if (deleter)
      LookUp(Slru::kXact, row.xmax, deleter->hint == Hint::kNone ? state.to_read : to_freeze);
    if (!row.Multixact() && row.xmax >= kFirstNormalXid)
      JudgeAge(Slru::kXact, row.xmax, place, state);
    // A lock from before an upgrade to 9.3 has neither mode, and the server passes it over.
    if (!row.Multixact() ||
        (row.OnlyLocked() && (row.flags & (HeapRow::kXmaxSharesKey | HeapRow::kXmaxExcludes)) == 0))
      return state;

    JudgeAge(offsets_, row.xmax, place, state);
    const bool is_read = MultixactToRead(row, bounds_).has_value();
    Lookups& lookups = is_read ? state.to_read : to_freeze;
    LookUp(offsets_, row.xmax, lookups);
    if (MultixactAfter(row.xmax) != bounds_.control.next_multixact)
      LookUp(offsets_, MultixactAfter(row.xmax), lookups);
    const MemberRange members = needs_.MembersOf(row.xmax);
    for (uint64_t i = 0; i < members.Size(); ++i) LookUp(members.slru, members.At(i), lookups);
    if (updater != 0) LookUp(Slru::kXact, updater, lookups);
    state.lacks_multixact = is_read && multixact.is_undecided;
    // As a repair leaves a multixact that nothing told of.
    if (is_read && multixact.is_hollow && !row.OnlyLocked() && place.table.IsListed())
      state.is_damaged = state.is_past_cure = true;
    return state;
  }

  // In the order of the lists of AffectedTables.
  std::array<AffectedRelation, 4> Count(const Table& table) {
    std::array<AffectedRelation, 4> found{{{table}, {table}, {table}, {table}}};
    Place place{table};
    bool is_past_cure = false;
    const auto take = [&](RowPlace row, const RowState& state) {
      const auto add = [&](AffectedRelation& to, bool is_affected, bool is_damaged,
                           bool for_vacuum = false) {
        if (is_affected) to.affected.Add(row);
        if (is_affected && is_damaged) to.damaged.Add(row, RowSample::kMostDamaged);
        to.vacuum_rows += !is_affected && for_vacuum;
      };
      const bool is_undecided = (state.fates & kUndecided) != 0 || state.lacks_multixact;
      const bool meets_damage = state.to_read.damage || state.is_damaged || is_undecided ||
                                (state.fates & kWronglyHinted) != 0;
      add(found[0], meets_damage, state.is_damaged, state.to_freeze.damage);
      add(found[1], state.to_read.asked || (state.is_damaged && state.to_freeze.asked),
          state.is_damaged, state.to_freeze.asked);
      add(found[2], is_undecided, state.lacks_multixact);
      add(found[3], (state.fates & kByHints) != 0, false);
      found[0].meets_damage = true;
      found[1].meets_damage |= (state.to_read.asked || state.to_freeze.asked) &&
                               (meets_damage || state.to_freeze.damage);
      is_past_cure |= state.is_past_cure;
    };
    evidence_.tables().ForEachPage(table, [&](uint32_t block, ByteView page) {
      place.is_final =
          (table.logged || bounds_.shut_down) && !evidence_.tables().AwaitsReplay(table, block);
      place.is_recent =
          bounds_.server_runs && (!table.logged || ChangedAt(page) > evidence_.chain().end);
      return HeapPage(page).ForEachRow([&](const HeapRow& row) {
        take({block, row.item}, StateOf(row, place));
      });
    });
    for (AffectedRelation& one : found) {
      if (one.damaged.rows == 0) continue;
      one.other_cause = OtherCause(table);
      one.removed_xid = place.removed_xid;
      if (!is_past_cure && &one != &found[2]) one.cure = place.oldest;
    }
    return found;
  }

  std::string OtherCause(const Table& table) const {
    if (const std::string sign = links_(table.file); !sign.empty())
      return fmt::format("{:?} may be another cluster's: {}", table.file, sign);
    return other_cause_;
  }

  const ClusterView& view_;
  const Bounds& bounds_;
  ClusterEvidence& evidence_;
  const RowNeeds& needs_;
  const Slru offsets_ = OffsetsSlru(view_.data.version);
  const LinkTest links_ = MakeLinkTest(view_.data, {}, view_.server_runs);
  std::string other_cause_;
  PageMarks damaged_;
  PageMarks asked_;
  std::set<WideEntry> asked_xids_;
  bool reads_all_ = false;
  std::map<PageId, bool> has_page_;
};

}  // namespace

std::vector<std::string> RowSample::Ctids() const {
  std::vector<std::string> ctids;
  for (const RowPlace place : first)
    ctids.push_back(fmt::format("({},{})", place.block, place.item));
  return ctids;
}

std::string RowSample::Text() const {
  std::vector<std::string> ctids = Ctids();
  ctids.resize(std::min(ctids.size(), kShown));
  return fmt::format("{}{}", fmt::join(ctids, " "), rows > ctids.size() ? " ..." : "");
}

AffectedTables JudgeRows(const ClusterView& view, const Bounds& bounds, ClusterEvidence& evidence,
                         const RowNeeds& needs, const Verdicts& so_far, const Question& asked) {
  return RowRules(view, bounds, evidence, needs, so_far, asked).Run();
}

}  // namespace clogfs
