#include "clogengine/audit/judge/file_rules.h"

#include <set>

namespace clogfs {
namespace {

// pg_resetwal can skip millions of pages in the larger SLRUs. Witnesses are asked about all that
// pg_xact can have, but only about the start of a gap elsewhere.
constexpr size_t kMostSegmentsDoubted = 64;

class Judgement {
 public:
  Judgement(Slru slru, const Need& need, const SegmentsFacts& found, const Circumstances& when)
      : slru_(slru), need_(need), found_(found), when_(when) {
    for (size_t place = 0; place < need.segments.size(); ++place) {
      if (!FactsOf(need.segments[place].number).Exists()) continue;
      first_file_ = std::min(first_file_, place);
      files_end_ = place + 1;
    }
  }

  std::vector<Verdict> Verdicts() {
    std::set<SegmentNumber> needed;
    bool after_blank_end = false;
    size_t gap_segments = 0;
    for (size_t place = 0; place < need_.segments.size(); ++place) {
      const auto& [number, pages] = need_.segments[place];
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

  bool IsLast(size_t place) const { return place + 1 == need_.segments.size(); }

  // A truncation never takes the newest segment, though that may be newer than pg_control knows,
  // and be only in the server's memory.
  bool NewerSegmentExists(size_t place) const {
    if (place + 1 < files_end_) return true;
    const SegmentId last{slru_, need_.segments.back().number};
    if (!when_.shut_down && when_.filled_since(last)) return true;
    const WideEntry newest = EntriesOf(last).first;
    return std::any_of(found_.begin(), found_.end(), [&](const auto& other) {
      return other.second.Exists() && Follows(slru_, EntriesOf({slru_, other.first}).first, newest);
    });
  }

  std::optional<FindingKind> Excuse(size_t place, bool after_blank_end) {
    const bool exists = FactsOf(need_.segments[place].number).Exists();
    const bool leads = place < first_file_;
    const bool server_needs_it = IsLast(place) && need_.last_page_is_open;
    const SegmentId segment{slru_, need_.segments[place].number};
    if (!exists) {
      const Truncation outlived = when_.outlived(segment);
      if (outlived == Truncation::kLogged) return FindingKind::kTruncated;
      const Truncation logged = when_.shut_down ? Truncation::kNone : when_.truncation(segment);
      // The files go in no order, so a truncation that is under way leaves gaps.
      if (logged == Truncation::kLogged) {
        return leads ? FindingKind::kTruncated : FindingKind::kUnconfirmed;
      }
      const bool unknown = logged == Truncation::kUnknown || outlived == Truncation::kUnknown;
      if (leads && unknown && NewerSegmentExists(place)) return FindingKind::kUnconfirmed;
    }
    // Replay may have switched commit timestamps off and on, which removes them all.
    if (leads && slru_ == Slru::kCommitTs && when_.in_recovery) return FindingKind::kUnconfirmed;
    const PageSet absent = need_.segments[place].pages & ~FactsOf(segment.number).Present();
    const WideEntry first_absent = EntriesOf(segment, Numbers(absent).front()).first;
    const bool begun_since =
        when_.backup_start && !Precedes(slru_, first_absent, NextEntry(*when_.backup_start, slru_));
    if (when_.control_is_ahead && (begun_since || (files_end_ > 0 && place + 1 >= files_end_))) {
      return FindingKind::kUnsettled;
    }
    if (server_needs_it) return std::nullopt;
    const bool skipped =
        after_blank_end || (leads && need_.oldest_is_a_guess) ||
        (slru_ == Slru::kCommitTs && when_.claimed_by_hand({segment, Numbers(absent).back()}));
    return skipped ? std::optional(FindingKind::kSkipped) : std::nullopt;
  }

  // The pages up to the last absent one that is known to have existed. With a made-up oldest XID,
  // and no better from the databases, that proves no loss of a whole file: VACUUM may have removed
  // it.
  PageSet OnceWritten(size_t place, PageSet absent) const {
    const SegmentNumber number = need_.segments[place].number;
    if (need_.oldest_is_a_guess && !when_.databases_known && !FactsOf(number).Exists()) return {};
    PageSet written;
    for (const PageNumber page : Numbers(absent)) {
      if (when_.was_used({{slru_, number}, page})) written = FirstPages(page + 1);
    }
    return written;
  }

  void AddToRun(FindingKind kind, SegmentNumber number, PageSet pages) {
    const PageId end{{slru_, number}, Numbers(pages).back()};
    if (!verdicts_.empty() && verdicts_.back().kind == kind &&
        Wrapped(slru_, EntriesOf(verdicts_.back()).last + 1) == EntriesOf(end.segment).first &&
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
    add(FindingKind::kChecksum, disputed);
    if (disputed.any()) verdicts_.back().disputed = true;
    add(FindingKind::kChecksum, wrong & facts.Present() & ~disputed);
    add(facts.Exists() ? FindingKind::kShort : FindingKind::kMissing,
        (wrong & ~facts.Present()) | absent);
    add(FindingKind::kUnsettled, facts.unsettled & ~absent & ~facts.impossible);
  }

  void Add(FindingKind kind, SegmentNumber number, PageSet pages) {
    if (pages.any()) verdicts_.push_back({kind, {slru_, number}, pages});
  }

  // Sub-committed is a passing state, which recovery completes.
  void AddImpossible(SegmentNumber number, PageSet pages) {
    const SegmentFacts& facts = FactsOf(number);
    PageSet impossible = pages & facts.impossible;
    for (const PageNumber page : Numbers(pages & facts.sub_committed & ~impossible)) {
      impossible[page] = when_.shut_down || !when_.may_be_committing({{slru_, number}, page});
    }
    Add(FindingKind::kImpossible, number, impossible);
  }

  void AddBlanks(size_t place, PageSet blank) {
    if (!need_.has_entries) return;
    const auto& [number, pages] = need_.segments[place];
    // Switching commit timestamps on makes the first page anew.
    if (slru_ == Slru::kCommitTs && place == 0) blank.reset(Numbers(pages).front());
    PageSet zeroed;
    for (const PageNumber page : Numbers(blank))
      zeroed[page] = when_.was_used({{slru_, number}, page});
    Add(FindingKind::kZeroed, number, zeroed);
    // Commit timestamps are zero for whatever aborted, and the last page may only just have begun.
    if (slru_ == Slru::kCommitTs) return;
    if (IsLast(place) && !when_.shut_down) blank.reset(Numbers(pages).back());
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
  const Need& need_;
  const SegmentsFacts& found_;
  const Circumstances& when_;
  // Places in need_.segments, between which the files lie that exist.
  size_t first_file_ = SIZE_MAX;
  size_t files_end_ = 0;
  std::vector<Verdict> verdicts_;
};

}  // namespace

std::vector<Verdict> Judge(Slru slru, const Need& need, const SegmentsFacts& found,
                           const Circumstances& circumstances) {
  return Judgement(slru, need, found, circumstances).Verdicts();
}

}  // namespace clogfs
