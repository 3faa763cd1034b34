#include "clogengine/audit/judge/file_rules.h"

namespace clogfs {
namespace {

// pg_resetwal can skip millions of pages in the larger SLRUs. Witnesses are asked about all that
// pg_xact can have, but only about the start of a gap elsewhere.
constexpr size_t kMostSegmentsDoubted = 64;

class FileRules {
 public:
  // Whether a witness shows that the page was in use. It may be there, though blank.
  using UseTest = std::function<bool(PageId, bool is_present)>;

  FileRules(Slru slru, const SegmentsFacts& found, const Bounds& bounds, Evidence& evidence,
            UseTest was_used)
      : slru_(slru),
        found_(found),
        bounds_(bounds),
        evidence_(evidence),
        was_used_(std::move(was_used)) {
    for (size_t place = 0; place < of_.needed.size(); ++place) {
      if (!FactsOf(of_.needed[place].number).Exists()) continue;
      first_file_ = std::min(first_file_, place);
      files_end_ = place + 1;
    }
  }

  std::vector<Verdict> Verdicts() {
    std::set<SegmentNumber> needed;
    bool after_blank_end = false;
    size_t gap_segments = 0;
    for (size_t place = 0; place < of_.needed.size(); ++place) {
      const auto& [number, pages] = of_.needed[place];
      const SegmentFacts& facts = FactsOf(number);
      needed.insert(number);
      if (facts.Exists()) after_blank_end = facts.ends_blank;
      gap_segments = facts.Exists() ? 0 : gap_segments + 1;
      const PageSet absent = pages & ~facts.Present();
      const bool recorded = (facts.damaged & ~facts.unsettled & ~facts.Present()).any();
      const std::optional<FindingKind> excuse =
          absent.any() && !recorded ? Excuse(place, after_blank_end) : std::nullopt;
      PageSet excused = excuse ? absent : PageSet();
      if (excuse == FindingKind::kSkipped &&
          (slru_ == Slru::kXact || gap_segments <= kMostSegmentsDoubted)) {
        excused &= ~OnceWritten(place, absent);
      }
      if (excuse && excused.any()) AddToRun(*excuse, number, excused);
      AddDamage(number, absent & ~excused);
      AddImpossible(number, pages & ~(facts.damaged & ~facts.unsettled));
      AddBlanks(place, pages & facts.blank & ~facts.damaged);
    }
    for (const auto& [number, facts] : found_) {
      if (!needed.contains(number)) AddDamage(number, {});
    }
    AddCondemned();
    return verdicts_;
  }

 private:
  const SegmentFacts& FactsOf(SegmentNumber number) const {
    static const SegmentFacts kNothing;
    const auto facts = found_.find(number);
    return facts == found_.end() ? kNothing : facts->second;
  }

  bool IsLast(size_t place) const { return place + 1 == of_.needed.size(); }

  // A truncation never takes the newest segment, though that may be newer than pg_control knows,
  // and be only in the server's memory.
  bool NewerSegmentExists(size_t place) const {
    if (place + 1 < files_end_) return true;
    const SegmentId last{slru_, of_.needed.back().number};
    if (!bounds_.shut_down && HoldsXids(slru_) &&
        Precedes(EntriesOf(last).last + 1, evidence_.Recent().next_xid))
      return true;
    const WideEntry newest = EntriesOf(last).first;
    return std::any_of(found_.begin(), found_.end(), [&](const auto& other) {
      return other.second.Exists() && Follows(slru_, EntriesOf({slru_, other.first}).first, newest);
    });
  }

  // Whether the databases have left the segment behind.
  Truncation Outlived(SegmentId segment) const {
    if (PageHolding(slru_, of_.next).segment == segment) return Truncation::kNone;
    // Members can take up more than half of the circle, so ages are compared.
    const WideEntry last = EntriesOf(segment).last;
    if (!bounds_.databases.empty() &&
        Steps(slru_, last, of_.next) > Steps(slru_, of_.oldest_in_use, of_.next))
      return Truncation::kLogged;
    // VACUUM removes commit timestamps without flushing the WAL. So a crash can lose the advance of
    // the last database, which allowed it.
    const bool all_but_one =
        bounds_.databases.size() > 1 && Precedes(last, bounds_.databases[1].horizon.xid);
    return slru_ == Slru::kCommitTs && all_but_one ? Truncation::kUnknown : Truncation::kNone;
  }

  // pg_resetwal can be told of commit timestamps that were never kept.
  bool MayBeClaimedByHand(PageId page) const {
    const std::optional<ControlFile>& reset = bounds_.last_reset;
    return slru_ == Slru::kCommitTs && reset &&
           (reset->checkpoint == bounds_.control.checkpoint ||
            Precedes(EntriesOn(page).last, reset->next_xid));
  }

  std::optional<FindingKind> Excuse(size_t place, bool after_blank_end) {
    const bool exists = FactsOf(of_.needed[place].number).Exists();
    const bool leads = place < first_file_;
    const bool server_needs_it = IsLast(place) && of_.last_page_is_open;
    const SegmentId segment{slru_, of_.needed[place].number};
    if (!exists) {
      const Truncation outlived = Outlived(segment);
      if (outlived == Truncation::kLogged) return FindingKind::kTruncated;
      const Truncation logged =
          bounds_.shut_down ? Truncation::kNone : evidence_.Recent().TruncationOf(segment);
      // The files go in no order, so a truncation that is under way leaves gaps.
      if (logged == Truncation::kLogged) {
        return leads ? FindingKind::kTruncated : FindingKind::kUnconfirmed;
      }
      const bool unknown = logged == Truncation::kUnknown || outlived == Truncation::kUnknown;
      if (leads && unknown && NewerSegmentExists(place)) return FindingKind::kUnconfirmed;
    }
    // Replay may have switched commit timestamps off and on, which removes them all.
    if (leads && slru_ == Slru::kCommitTs && bounds_.was_in_recovery)
      return FindingKind::kUnconfirmed;
    const PageSet absent = of_.needed[place].pages & ~FactsOf(segment.number).Present();
    const WideEntry first_absent = EntriesOf(segment, Numbers(absent).front()).first;
    const bool begun_since =
        bounds_.checkpoint && !Precedes(slru_, first_absent, NextEntry(*bounds_.checkpoint, slru_));
    if (bounds_.control_is_ahead && (begun_since || (files_end_ > 0 && place + 1 >= files_end_))) {
      return FindingKind::kUnsettled;
    }
    if (server_needs_it) return std::nullopt;
    const bool skipped = after_blank_end || (leads && oldest_is_a_guess_) ||
                         MayBeClaimedByHand({segment, Numbers(absent).back()});
    return skipped ? std::optional(FindingKind::kSkipped) : std::nullopt;
  }

  // The pages up to the last absent one that is known to have existed. With a made-up oldest XID,
  // and no better from the databases, that proves no loss of a whole file: VACUUM may have removed
  // it.
  PageSet OnceWritten(size_t place, PageSet absent) const {
    const SegmentNumber number = of_.needed[place].number;
    if (oldest_is_a_guess_ && bounds_.databases.empty() && !FactsOf(number).Exists()) return {};
    PageSet written;
    for (const PageNumber page : Numbers(absent)) {
      if (was_used_({{slru_, number}, page}, false)) written = FirstPages(page + 1);
    }
    return written;
  }

  void AddToRun(FindingKind kind, SegmentNumber number, PageSet pages) {
    const PageId end{{slru_, number}, Numbers(pages).back()};
    if (!verdicts_.empty() && verdicts_.back().kind == kind &&
        Wrapped(slru_, verdicts_.back().Entries().last + 1) == EntriesOf(end.segment).first &&
        pages[0]) {
      verdicts_.back().run_end = end;
    } else {
      verdicts_.push_back({kind, end.segment, pages});
    }
  }

  void AddDamage(SegmentNumber number, PageSet absent) {
    const SegmentFacts& facts = FactsOf(number);
    const auto add = [&](FindingKind kind, PageSet pages) {
      const bool copy_has_them = (pages & (facts.lost | ~facts.recorded)).none();
      if (pages.any()) verdicts_.push_back({kind, {slru_, number}, pages, copy_has_them});
    };
    const PageSet wrong = facts.damaged & ~facts.unsettled;
    const PageSet disputed = wrong & facts.Present() & facts.disputed;
    add(FindingKind::kDisputed, disputed);
    add(FindingKind::kChecksum, wrong & facts.Present() & ~disputed);
    add(facts.Exists() ? FindingKind::kShort : FindingKind::kMissing,
        (wrong & ~facts.Present()) | absent);
    add(FindingKind::kUnsettled, facts.unsettled & ~absent & ~facts.impossible);
  }

  void Add(FindingKind kind, SegmentNumber number, PageSet pages) {
    if (pages.any()) verdicts_.push_back({kind, {slru_, number}, pages});
  }

  // Sub-committed is a passing state, which recovery completes. The commit's record is flushed
  // before such a page is written.
  void AddImpossible(SegmentNumber number, PageSet pages) {
    const SegmentFacts& facts = FactsOf(number);
    PageSet impossible = pages & facts.impossible;
    for (const PageNumber page : Numbers(pages & facts.sub_committed & ~impossible)) {
      impossible[page] = bounds_.shut_down || (evidence_.Recent().complete &&
                                               !evidence_.Recent().outcomes.committed.AnyOnPageOf(
                                                   EntriesOn({{slru_, number}, page}).first));
    }
    Add(FindingKind::kImpossible, number, impossible);
  }

  void AddBlanks(size_t place, PageSet blank) {
    if (of_.oldest == of_.next) return;
    const auto& [number, pages] = of_.needed[place];
    // Switching commit timestamps on makes the first page anew.
    if (slru_ == Slru::kCommitTs && place == 0) blank.reset(Numbers(pages).front());
    PageSet zeroed;
    for (const PageNumber page : Numbers(blank))
      zeroed[page] = was_used_({{slru_, number}, page}, true);
    Add(FindingKind::kZeroed, number, zeroed);
    // Commit timestamps are zero for whatever aborted, and the last page may only just have begun.
    if (slru_ == Slru::kCommitTs) return;
    if (IsLast(place) && !bounds_.shut_down) blank.reset(Numbers(pages).back());
    Add(FindingKind::kBlank, number, blank & ~zeroed & ~FactsOf(number).condemned);
  }

  void AddCondemned() {
    std::map<SegmentNumber, PageSet> named;
    for (const Verdict& verdict : verdicts_) {
      if (SeverityOf(verdict.kind) == Severity::kError)
        named[verdict.segment.number] |= verdict.pages;
    }
    for (const auto& [number, facts] : found_) {
      if (facts.condemned.any())
        Add(FindingKind::kCondemned, number, facts.condemned & ~named[number]);
    }
  }

  const Slru slru_;
  const SegmentsFacts& found_;
  const Bounds& bounds_;
  Evidence& evidence_;
  const UseTest was_used_;
  const SlruBounds& of_ = bounds_.Of(slru_);
  const bool oldest_is_a_guess_ = slru_ == Slru::kXact && bounds_.oldest_is_a_guess;
  // Places in of_.needed, between which the files lie that exist.
  size_t first_file_ = SIZE_MAX;
  size_t files_end_ = 0;
  std::vector<Verdict> verdicts_;
};

}  // namespace

// One search serves all pages, so a first run only gathers the questions.
std::vector<Verdict> JudgeFiles(Slru slru, const SegmentsFacts& found, const Bounds& bounds,
                                Evidence& evidence) {
  std::map<PageId, bool> asked;
  const auto note = [&](PageId page, bool is_present) { return (asked[page] = is_present, false); };
  std::vector<Verdict> verdicts = FileRules(slru, found, bounds, evidence, note).Verdicts();
  if (asked.empty()) return verdicts;
  const std::set<PageId> used = evidence.WhichWereUsed(asked);
  return FileRules(slru, found, bounds, evidence,
                   [&](PageId page, bool) { return used.contains(page); })
      .Verdicts();
}

}  // namespace clogfs
