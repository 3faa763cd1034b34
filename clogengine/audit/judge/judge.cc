#include "clogengine/audit/judge/judge.h"

#include <fmt/core.h>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/horizons.h"
#include "clogengine/audit/multixacts.h"
#include "clogengine/audit/wal_scan.h"

namespace clogfs {
namespace {

constexpr EntryValue kEndedLock{2};  // The frozen XID, with the weakest mode.

PageSet PagesCoveredBy(const CheckReport& report, SegmentId segment,
                       std::initializer_list<FindingKind> kinds) {
  PageSet covered;
  for (const Finding& finding : report.findings) {
    if (!finding.verdict || std::ranges::count(kinds, finding.kind) == 0) continue;
    if (finding.verdict->segment == segment) {
      covered |= finding.verdict->pages;
    } else if (Covers(*finding.verdict, segment.slru, EntriesOf(segment).first)) {
      covered.set();
    }
  }
  return covered;
}

// VACUUM truncates by the databases, and pg_control follows only at a checkpoint.
Entry OldestMultixactInUse(const ClusterView& view) {
  std::optional<Entry> oldest;
  for (const Horizon& database : DatabaseHorizons(*view.folder, view.data.version, view.control)) {
    if (!oldest || Precedes(database.multixact, *oldest)) oldest = database.multixact;
  }
  const Entry by_control = view.control.oldest_multixact;
  return oldest && Precedes(by_control, *oldest) ? *oldest : by_control;
}

}  // namespace

Troubles TroublesIn(const CheckReport& report) {
  Troubles troubles;
  for (const Finding& finding : report.findings) {
    if (!finding.verdict || SeverityOf(finding.kind) != Severity::kError) continue;
    Trouble& trouble = troubles[finding.verdict->segment];
    (finding.kind == FindingKind::kCondemned ? trouble.suspected : trouble.lost) |=
        finding.verdict->pages;
  }
  return troubles;
}

WalDepth DepthFor(const ControlFile& control, const Troubles& troubles, const CheckReport& report) {
  WalDepth depth;
  for (const auto& [segment, trouble] : troubles) {
    if ((trouble.lost | trouble.suspected).none()) continue;
    depth.Include(control, segment.slru, EntriesOf(segment).first);
  }
  for (const Finding& finding : report.findings) {
    if (finding.kind != FindingKind::kBlank && finding.kind != FindingKind::kSkipped) continue;
    depth.Include(control, finding.verdict->segment.slru, EntriesOf(*finding.verdict).first);
  }
  return depth;
}

void Tally::Add(const Tally& other) {
  for (const auto& [source, entries] : other.by_source) by_source[source] += entries;
  for (const auto& [source, entries] : other.withheld) withheld[source] += entries;
  kept += other.kept;
  unknown += other.unknown;
  needed += other.needed;
  leads += other.leads;
}

uint64_t Tally::FromSources() const {
  uint64_t sum = 0;
  for (const auto& [source, entries] : by_source) sum += entries;
  return sum;
}

// A row's multixact leads to its members, and those to the transaction that updated the row.
CrossCheck::CrossCheck(const CheckReport& report, Evidence& evidence, CrossCheckWishes wishes)
    : report_(report),
      evidence_(evidence),
      view_(evidence.view()),
      wishes_(std::move(wishes)),
      control_(WithTrueOldestXid(view_.control, *view_.folder, view_.data.version)),
      members_slru_(MembersSlru(view_.data.version)),
      oldest_multixact_(OldestMultixactInUse(view_)),
      next_known_offset_(control_.next_multixact, control_.next_member),
      fates_(evidence.scratch()),
      multixacts_(evidence.scratch()),
      members_(evidence.scratch()) {
  ExamineAll(OffsetsSlru(view_.data.version));
  evidence.rows().multixacts().ForEach([&](Entry multixact, uint8_t marks) {
    ForEachMember(multixact, [&](WideEntry member) { members_.At(member).marks |= marks; });
  });
  ExamineAll(members_slru_);
  FindUpdaters();
  ExamineAll(Slru::kXact);
  if (view_.data.version >= kPostgres95) ExamineAll(Slru::kCommitTs);
  std::ranges::sort(segments_, {}, &CheckedSegment::segment);
}

// Newest first, so that an unknown offset can go by the next that is known.
void CrossCheck::ExamineAll(Slru slru) {
  const FileFacts folder = view_.survey->List(slru).file;
  if (folder.error != 0 && (folder.error != ENOENT || folder.mode != 0)) return;
  std::vector<NeededSegment> segments = NeedOf(control_, slru, oldest_member_).segments;
  std::ranges::reverse(segments);
  std::set<SegmentNumber> needed;
  for (const NeededSegment& one : segments) needed.insert(one.number);
  for (auto at = wishes_.troubles.rbegin(); at != wishes_.troubles.rend(); ++at) {
    if (at->first.slru == slru && !needed.contains(at->first.number)) {
      segments.push_back({at->first.number});
    }
  }
  for (size_t i = 0; i < segments.size(); ++i) {
    if (const auto of = CaseOf({slru, segments[i].number}, segments[i].pages)) Examine(*of);
    if (evidence_.meter()) {
      evidence_.meter()(SlruPath(slru, view_.data.version), (i + 1) * kSegmentBytes,
                        segments.size() * kSegmentBytes);
    }
  }
}

std::optional<SegmentCase> CrossCheck::CaseOf(SegmentId segment, PageSet needed) const {
  const Slru slru = segment.slru;
  const EntryRange entries = EntriesOf(segment);
  SegmentCase of{segment};
  if (const auto trouble = wishes_.troubles.find(segment); trouble != wishes_.troubles.end()) {
    of.trouble = trouble->second;
  }
  const bool is_spoken_of = evidence_.wal().MayKnow(slru, entries) ||
                            (slru == Slru::kXact && evidence_.rows().MayName(entries)) ||
                            !evidence_.BackupsOf(segment).empty();
  const bool is_passed_through =
      IsOffsets(slru) ||
      (IsMembers(slru) && (members_were_unchecked_ || members_.MayHave(entries)));
  if (!is_spoken_of && !is_passed_through && (of.trouble.lost | of.trouble.suspected).none()) {
    return std::nullopt;
  }
  const SegmentFacts facts = view_.survey->InspectOne(segment);
  if (facts.Exists() && (!S_ISREG(facts.file.mode) || facts.file.error != 0)) return std::nullopt;
  of.content = ReadSegment(view_, segment, facts);
  of.readable = FirstPages(of.content.size() / kPageBytes);
  if (wishes_.amend) of.content = wishes_.amend(segment, std::move(of.content));
  const PageSet present = FirstPages(of.content.size() / kPageBytes);
  of.trouble.vouched |= facts.recorded & ~facts.damaged & ~of.trouble.uncertain;

  // Without the offsets, check could not tell which members must exist.
  if (IsMembers(slru) && members_were_unchecked_) {
    of.trouble.lost |= needed & (~present | facts.impossible);
  }
  const PageSet gap = is_spoken_of && !view_.server_runs && slru != Slru::kCommitTs
                          ? PagesCoveredBy(report_, segment, {FindingKind::kSkipped})
                          : PageSet();
  of.in_use = (((needed | of.trouble.suspected) & present) | (needed & gap) | of.trouble.lost) &
              ~(PagesCoveredBy(report_, segment, {FindingKind::kUnsettled}) & ~of.trouble.lost);
  // Recovery stops at a page that a file is too short for, though it reads none as zeros. After
  // the newest commit time, there are those of transactions that are yet to commit.
  const PageId last = PageHolding(slru, NextEntry(control_, slru) - 1);
  if (slru == Slru::kCommitTs && (of.trouble.lost & ~present).any()) {
    of.trouble.lost |= FirstPages(last.segment == segment ? last.page + 1 : kPagesPerSegment) &
                       FirstPages(PageHolding(slru, entries.last).page + 1) & ~present;
    of.in_use |= of.trouble.lost;
  }
  const WideEntry oldest = slru == Slru::kXact       ? control_.oldest_xid
                           : slru == Slru::kCommitTs ? control_.oldest_commit_ts_xid
                           : IsOffsets(slru)         ? control_.oldest_multixact
                                                     : oldest_member_.value_or(entries.first);
  const WideEntry next = NextEntry(control_, slru);
  // Only a segment that lies wholly before the oldest entry is wanted back for such entries.
  const bool wants_older = of.trouble.truncated && PageHolding(slru, oldest).segment != segment;
  if (!wants_older && Steps(slru, entries.first, next) > Steps(slru, oldest, next)) {
    of.live_from = std::min<uint64_t>(Steps(slru, entries.first, oldest), UINT32_MAX);
  }
  return of.in_use.any() ? std::optional(std::move(of)) : std::nullopt;
}

void CrossCheck::Examine(const SegmentCase& of) {
  const Slru slru = of.segment.slru;
  Rebuilt rebuilt = Rebuild(of, evidence_);
  if (wishes_.observe) wishes_.observe(of.segment, rebuilt);
  CheckedSegment examined{of.segment, rebuilt.stale, rebuilt.contradicted, rebuilt.rewritten};
  std::ranges::copy(rebuilt.disagreements, std::back_inserter(disagreements_));

  // What lies before the oldest entry is counted only if it is known.
  std::array<uint64_t, 256> counts{};
  for (uint32_t i = 0; i < rebuilt.bases.size() && rebuilt.rewritten.any(); ++i) {
    const bool counted = rebuilt.rewritten[i / EntriesPerPage(slru)] &&
                         (i >= of.live_from || rebuilt.bases[i] < kAsInTheFile);
    counts[rebuilt.bases[i]] += counted;
  }
  examined.tally = {{}, rebuilt.withheld, counts[kAsInTheFile], counts[kUnknownBasis]};
  for (Basis source = 0; source < kAsInTheFile; ++source) {
    if (counts[source] > 0) examined.tally.by_source[source] = counts[source];
  }

  if (slru == Slru::kXact) NoteXids(of, rebuilt, examined);
  if (IsOffsets(slru)) NoteOffsets(of, rebuilt, examined);
  if (IsMembers(slru)) NoteMembers(of, rebuilt, examined);
  if (rebuilt.rewritten.any()) FitEnd(of, rebuilt);
  for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
    examined.changed[page] = PageOf(rebuilt.content, page) != PageOf(of.content, page);
  }
  if ((examined.rewritten | examined.hinted).none()) return;
  if (wishes_.keeps_content && examined.changed.any()) {
    examined.size = rebuilt.content.size();
    examined.content = evidence_.scratch().Allocate(examined.size);
    rebuilt.content.copy(evidence_.scratch().Use(examined.content), examined.size);
  }
  segments_.push_back(std::move(examined));
}

void CrossCheck::NoteXids(const SegmentCase& of, Rebuilt& rebuilt, CheckedSegment& examined) {
  const RowEvidence& rows = evidence_.rows();
  const Entry first = EntriesOf(of.segment).first;
  for (uint32_t i = 0; i < rebuilt.bases.size(); ++i) {
    const Basis basis = rebuilt.bases[i];
    const uint8_t marks = rows.OfXid(first + i);
    if (basis == kNotInUse || (marks == 0 && (basis != kUnknownBasis || rows.complete()))) continue;
    const PageNumber page = i / EntriesPerPage(Slru::kXact);
    const bool hinted_committed = (marks & RowEvidence::kHintedCommitted) != 0;
    const bool hinted_aborted = (marks & RowEvidence::kHintedAborted) != 0;
    if (basis == kUnknownBasis) {
      // A page that the server could read may be what made it call the transaction aborted.
      const bool may_be_misled = hinted_aborted && of.readable[page];
      const bool needed =
          (marks & RowEvidence::kLookedUp) != 0 || may_be_misled || !rows.complete();
      examined.tally.leads += hinted_aborted;
      examined.tally.needed += needed;
      if (needed) fates_.At(first + i) = kUndecided;
      // The file is to agree with the rows that have already been read.
      std::optional<EntryValue> status = needed ? wishes_.assume : std::nullopt;
      if (hinted_aborted && status) status = kAbortedValue;
      if (hinted_committed && !hinted_aborted) status = kCommittedValue;
      if (status) PutEntry(Slru::kXact, rebuilt.content, i, *status);
      continue;
    }
    const EntryValue status = GetEntry(Slru::kXact, rebuilt.content, i);
    const bool committed = status == kCommittedValue;
    uint8_t fate = committed ? kCommitted : kNotCommitted;
    // The file may have yet to get a recent outcome.
    const bool is_wrong =
        (committed ? hinted_aborted : hinted_committed) &&
        (committed || status == kAbortedValue || evidence_.wal().IsSettled(Slru::kXact, first + i));
    if (is_wrong && (basis != kAsInTheFile || !status.Empty())) {
      const bool is_proven = basis != kAsInTheFile || wishes_.trusts_files;
      examined.hinted.set(page);
      ++(is_proven ? examined.wrong_hints : examined.doubted_hints);
      if (is_proven) fate |= kWronglyHinted;
    }
    if (wishes_.keeps_outcomes || (fate & kWronglyHinted) != 0) fates_.At(first + i) = fate;
  }
}

uint8_t CrossCheck::MarksOfMultixact(Entry multixact) const {
  return evidence_.rows().multixacts().Get(multixact);
}

void CrossCheck::NoteOffsets(const SegmentCase& of, Rebuilt& rebuilt, CheckedSegment& examined) {
  const Slru slru = of.segment.slru;
  const Entry first = EntriesOf(of.segment).first;
  for (auto i = static_cast<uint32_t>(rebuilt.bases.size()); i-- > 0;) {
    if (rebuilt.bases[i] == kNotInUse) continue;
    const Entry multixact = first + i;
    const uint8_t marks =
        MarksOfMultixact(multixact) | MarksOfMultixact(MultixactBefore(multixact));
    const bool is_unknown = rebuilt.bases[i] == kUnknownBasis;
    WideEntry offset = GetEntry(slru, rebuilt.content, i).main;
    if (marks != 0) multixacts_.At(multixact) = {offset, 0, is_unknown};
    if (offset != 0) next_known_offset_ = {multixact, offset};
    const bool needed = (marks & RowEvidence::kLookedUp) != 0;
    examined.tally.needed += is_unknown && (needed || !evidence_.rows().complete());
    if (is_unknown && !needed) {
      offset = Wrapped(members_slru_,
                       next_known_offset_.second - (next_known_offset_.first - multixact));
      PutEntry(slru, rebuilt.content, i, {offset});
    }
    if (multixact != oldest_multixact_) continue;
    oldest_member_ = offset != 0 ? offset : next_known_offset_.second;
    members_were_unchecked_ = rebuilt.rewritten[i / EntriesPerPage(slru)];
  }
}

void CrossCheck::NoteMembers(const SegmentCase& of, Rebuilt& rebuilt, CheckedSegment& examined) {
  const WideEntry first = EntriesOf(of.segment).first;
  std::map<PageNumber, uint32_t> spare;
  for (uint32_t i = 0; i < rebuilt.bases.size(); ++i) {
    const bool is_unknown = rebuilt.bases[i] == kUnknownBasis;
    const uint8_t marks = members_.Get(first + i).marks;
    const bool needed = (marks & RowEvidence::kLookedUp) != 0;
    examined.tally.needed += is_unknown && (needed || !evidence_.rows().complete());
    if (is_unknown && !needed) spare.emplace(i / EntriesPerPage(members_slru_), i);
    if (marks == 0) continue;
    const EntryValue member = GetEntry(members_slru_, rebuilt.content, i);
    const auto updater = static_cast<Xid>(member.extra >= kFirstUpdatingMode ? member.main : 0);
    members_.At(first + i) = {updater, marks, is_unknown};
  }
  for (const auto& [page, index] : spare) {
    if (!IsBlank(PageOf(rebuilt.content, page))) continue;
    PutEntry(members_slru_, rebuilt.content, index, kEndedLock);
  }
}

// For the newest file.
void CrossCheck::FitEnd(const SegmentCase& of, Rebuilt& rebuilt) const {
  const Slru slru = of.segment.slru;
  const WideEntry next = NextEntry(control_, slru);
  const PageId last = PageHolding(slru, next - 1);
  if (last.segment != of.segment) return;
  const size_t size = (last.page + 1) * kPageBytes;
  // What dd made too much would go on showing that the file was made up.
  if (slru == Slru::kXact && evidence_.UnusedFrom() && rebuilt.content.size() > size) {
    const PageId end{of.segment, PagesIn(rebuilt.content.size()) - 1};
    const ByteView page = PageOf(rebuilt.content, end.page);
    const bool is_made_up =
        page.find_first_not_of(page[0]) == ByteView::npos || !IsPossible(end, page);
    if (is_made_up && !Precedes(EntriesOf(of.segment, 0, end.page).last, *evidence_.UnusedFrom())) {
      rebuilt.content.resize(size);
    }
  }
  // From 14, a multixact also begins the page of the next.
  if (IsOffsets(slru) && view_.data.version >= kPostgres14 && rebuilt.content.size() == size &&
      PageHolding(slru, next) == PageId{of.segment, last.page + 1}) {
    rebuilt.content.resize(size + kPageBytes);
    PutEntry(slru, rebuilt.content, next - EntriesOf(of.segment).first, {control_.next_member});
  }
}

void CrossCheck::ForEachMember(Entry multixact, const std::function<void(WideEntry)>& take) const {
  const Entry following = MultixactAfter(multixact);
  const WideEntry begin = multixacts_.Get(multixact).offset;
  const WideEntry end = following == control_.next_multixact ? control_.next_member
                                                             : multixacts_.Get(following).offset;
  const MemberRange range{members_slru_, begin, end};
  for (uint64_t i = 0; i < range.Size(); ++i) take(range.At(i));
}

void CrossCheck::FindUpdaters() {
  const bool all_are_updates = IsShutDown(view_) && !LocksLast(view_);
  evidence_.rows().multixacts().ForEach([&](Entry multixact, uint8_t marks) {
    MultixactNote note = multixacts_.Get(multixact);
    bool unknown =
        note.offset_is_unknown || multixacts_.Get(MultixactAfter(multixact)).offset_is_unknown;
    ForEachMember(multixact, [&](WideEntry member) {
      const MemberNote of_member = members_.Get(member);
      unknown |= of_member.unknown;
      note.updater = std::max(note.updater, of_member.updater);
    });
    note.undecided = unknown && (marks & RowEvidence::kLookedUp) != 0;
    undecided_multixacts_ += note.undecided;
    const bool in_use = multixact - oldest_multixact_ < control_.next_multixact - oldest_multixact_;
    hollow_multixacts_ += all_are_updates && in_use && !unknown && note.updater == 0 &&
                          (marks & RowEvidence::kLookedUp) != 0;
    if (note.updater != 0) evidence_.rows().MarkXid(note.updater, marks);
    if (note.updater != 0 || note.undecided) multixacts_.At(multixact) = note;
  });
}

Bytes CrossCheck::ContentOf(const CheckedSegment& segment) const {
  return {evidence_.scratch().Use(segment.content), segment.size};
}

std::vector<Finding> CrossCheck::Findings() const {
  std::vector<Finding> findings;
  for (const CheckedSegment& one : segments_) {
    for (const auto& [kind, pages] : {std::pair{FindingKind::kStale, one.stale},
                                      {FindingKind::kContradicted, one.contradicted},
                                      {FindingKind::kHinted, one.hinted}}) {
      if (pages.any()) findings.push_back(Describe({kind, one.segment, pages}, view_));
    }
  }
  if (hollow_multixacts_ > 0 && findings.empty() && report_.Count(Severity::kError) == 0) {
    findings.push_back({FindingKind::kStale, "pg_multixact",
                        fmt::format("rows need {} multixact{} that \"pg_multixact\" lacks",
                                    hollow_multixacts_, hollow_multixacts_ == 1 ? "" : "s"),
                        "\"clogfs impact\" lists those rows, and how to mend them."});
  }
  return findings;
}

}  // namespace clogfs
