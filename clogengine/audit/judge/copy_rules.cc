#include "clogengine/audit/judge/copy_rules.h"

namespace clogfs {

Restoration RestoreFromCopies(SegmentCase& of, const SegmentFacts& facts,
                              const Suspicion& suspicion, Evidence& evidence, bool allow_stale) {
  const PageSet present = facts.Present();
  const PageSet lost = suspicion.damaged | (facts.condemned & ~present);
  const PageSet looks_wrong = suspicion.blank | (lost & present & ~facts.damaged);
  const PageSet wanted =
      lost | suspicion.blank | ((lost | suspicion.skipped).any() ? ~present : PageSet());
  // The whole file may be an old one, unless the copy has recorded all that is wrong with it.
  const bool may_be_old = suspicion.is_named || ((lost | suspicion.blank) & ~facts.damaged).any();

  // Only an adoption forgets that a page was condemned.
  Restoration done{.contradicts_copy = facts.condemned.any()};
  PageSet uncertain;
  for (const PageNumber page :
       Numbers(wanted | (present & (may_be_old ? present : facts.condemned)))) {
    const PageId id{of.segment, page};
    const std::optional<CopiedPage> copy =
        wanted[page] ? evidence.CopyOf(id, suspicion.is_removed)
                     : evidence.FullerCopyOf(id, PageOf(of.content, page));
    if (!copy || (looks_wrong[page] && (IsBlank(copy->image) || !IsPossible(id, copy->image) ||
                                        HasManySubCommitted(id, copy->image))))
      continue;
    done.conflicting[page] = copy->conflicts;
    if (copy->conflicts) continue;
    done.fuller[page] =
        !lost[page] && (present | suspicion.skipped)[page] && !facts.condemned[page];
    done.withheld[page] = copy->freshness == Freshness::kStale && !allow_stale;
    if (done.withheld[page]) continue;
    done.pages.set(page);
    done.freshness = std::min(done.freshness, copy->freshness);
    done.contradicts_copy |= copy->contradicts_copy;
    if (std::ranges::count(done.sources, copy->source) == 0) done.sources.push_back(copy->source);
    of.content.resize(std::max<size_t>(of.content.size(), (page + 1) * kPageBytes));
    of.content.replace(page * kPageBytes, kPageBytes, copy->image);
    // A transaction may have committed since the copy was saved, so its zeros prove nothing.
    (allow_stale ? of.taken_on_trust : uncertain)[page] =
        copy->freshness != Freshness::kCertain && of.segment.slru == Slru::kXact;
  }
  // A hole below a page that came back would read as zeros.
  const PageSet holes = FirstPages(of.content.size() / kPageBytes) & ~present;
  of.lost = (lost | holes) & ~done.pages;
  of.suspected =
      ((suspicion.is_named ? present : facts.condemned | done.conflicting | done.withheld) &
       ~done.pages) |
      uncertain;
  of.vouched = ((facts.recorded & ~facts.damaged & ~done.fuller) | done.pages) & ~uncertain;
  of.empty = (suspicion.blank | suspicion.skipped) & ~done.pages;
  return done;
}

}  // namespace clogfs
