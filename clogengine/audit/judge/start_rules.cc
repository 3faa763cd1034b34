#include "clogengine/audit/judge/start_rules.h"

namespace clogfs {
namespace {

bool IsAboutAbsence(const Finding& one) {
  return one.verdict && (one.kind == FindingKind::kMissing || one.kind == FindingKind::kShort ||
                         one.kind == FindingKind::kSkipped);
}

// The absent pages that lead up to the counter. If they are all that the SLRU had, they were lost.
PagesBySegment SkippedByReset(Slru slru, const std::vector<Finding>& findings,
                              const Bounds& bounds) {
  if (!bounds.last_reset) return {};
  const PageId oldest = PageHolding(slru, bounds.Of(slru).oldest_in_use);
  PagesBySegment skipped;
  PageSet absent;
  for (PageId page = PageHolding(slru, NextEntry(*bounds.last_reset, slru)); page != oldest;) {
    page = PageHolding(slru, EntriesOn(page).first - 1);
    if (skipped.try_emplace(page.segment).second) {
      absent.reset();
      for (const Finding& one : findings) {
        if (IsAboutAbsence(one)) absent |= one.verdict->PagesOf(page.segment);
      }
    }
    if (!absent[page.page]) return skipped;
    skipped[page.segment].set(page.page);
  }
  return {};
}

// Any XID after a prepared one may be a subtransaction of it. And a server stops at a file that is
// too short for its next entry.
bool IsNeededWithNoRow(PageId page, const Finding& one, const Bounds& bounds) {
  const Slru slru = page.segment.slru;
  const WideEntry last = EntriesOn(page).last;
  return (IsAboutAbsence(one) && !Precedes(slru, last, bounds.Of(slru).next)) ||
         (slru == Slru::kXact && bounds.oldest_prepared &&
          !Precedes(last, *bounds.oldest_prepared));
}

}  // namespace

std::vector<Finding> ErrorsThatStopAStart(const std::vector<Finding>& findings,
                                          const Bounds& bounds, const HarmlessPages& harmless) {
  std::map<Slru, PagesBySegment> skipped;
  const auto stops = [&](const Finding& one) {
    if (!one.IsError()) return false;
    if (!one.verdict) return true;
    const SegmentId segment = one.verdict->segment;
    if (segment.slru == Slru::kCommitTs) return false;
    if (!skipped.contains(segment.slru))
      skipped[segment.slru] = SkippedByReset(segment.slru, findings, bounds);
    return (one.verdict->pages & ~skipped[segment.slru][segment] &
            ~harmless.Of(segment, bounds.control, one.kind == FindingKind::kCondemned))
        .any();
  };
  std::vector<Finding> errors;
  std::ranges::copy_if(findings, std::back_inserter(errors), stops);
  return errors;
}

HarmlessPages PagesThatNoRowNeeds(const Verdicts& verdicts, const Bounds& bounds) {
  HarmlessPages harmless{bounds.control};
  const auto has_rows = [](const AffectedRelation& one) { return one.affected.rows > 0; };
  if (!bounds.shut_down || !verdicts.coverage.HasAllRows() || verdicts.tally.needed > 0 ||
      std::ranges::any_of(verdicts.rows.affected, has_rows))
    return harmless;
  for (const Finding& one : verdicts.findings) {
    if (!one.IsError() || !one.verdict || one.verdict->segment.slru == Slru::kCommitTs) continue;
    for (const PageNumber page : Numbers(one.verdict->pages)) {
      if (!IsNeededWithNoRow({one.verdict->segment, page}, one, bounds))
        harmless.pages[one.verdict->segment].set(page);
    }
  }
  return harmless;
}

}  // namespace clogfs
