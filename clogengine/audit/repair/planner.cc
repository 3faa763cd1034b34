#include "clogengine/audit/repair/planner.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/judge/references.h"
#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

struct Want {
  PageSet required;    // It is a failure to leave these.
  PageSet blank;       // These are replaced only by something better.
  PageSet impossible;  // So are these.
  PageSet skipped;     // These may never have existed, but a source has them.
  PageSet condemned;   // These may have what the server has written since.
  bool named = false;  // The user suspects the file.
  bool truncated = false;
};

class Planner {
 public:
  Planner(const ClusterView& view, Sources& sources, const RepairWishes& wishes)
      : view_(view), sources_(sources), wishes_(wishes) {}

  RepairPlan Run(const CheckReport& report) {
    for (const Finding& finding : report.findings) Consider(finding);
    for (const Leftover& leftover : plan_.leftovers) blocked_.insert(leftover.file);
    for (const GivenXid xid : wishes_.xids) Consider(xid);
    for (const SegmentId segment : wishes_.segments) Consider(segment, report);
    for (const auto& [segment, want] : wants_) PlanSegment(segment, want);
    return std::move(plan_);
  }

 private:
  void Consider(const Finding& finding) {
    if (finding.can_be_made) {
      plan_.directories.push_back(finding.file);
    } else if (finding.kind == FindingKind::kCondemned) {
      wants_[finding.verdict->segment].condemned |= finding.verdict->pages;
    } else if (finding.kind == FindingKind::kBlank) {
      wants_[finding.verdict->segment].blank |= finding.verdict->pages;
    } else if (finding.kind == FindingKind::kSkipped) {
      ConsiderGap(*finding.verdict);
    } else if (SeverityOf(finding.kind) != Severity::kError) {
      return;
    } else if (finding.verdict) {
      Want& want = wants_[finding.verdict->segment];
      want.required |= finding.verdict->pages;
      if (finding.kind == FindingKind::kZeroed) want.blank |= finding.verdict->pages;
      if (finding.kind == FindingKind::kImpossible) want.impossible |= finding.verdict->pages;
    } else {
      plan_.leftovers.push_back({finding.file, finding.message, finding.hint});
    }
  }

  // Backwards, and only as far as the sources reach. A file that came back with a gap after it
  // would make that gap look like damage.
  void ConsiderGap(const Verdict& gap) {
    const EntryRange range = EntriesOf(gap);
    for (WideEntry entry = range.last; Covers(gap, gap.segment.slru, entry);) {
      const PageId page = PageHolding(gap.segment.slru, entry);
      if (!sources_.Find(page, false)) return;
      wants_[page.segment].skipped.set(page.page);
      entry = EntriesOf(page.segment, page.page).first - 1;
    }
  }

  void Consider(GivenXid xid) {
    const Explanation answer = Explain(view_, sources_.open_store(), xid);
    if (!answer.in_reach || answer.status == XactStatus::kFuture) {
      plan_.leftovers.push_back(
          {PathOf(answer.page.segment, view_.data.version),
           fmt::format("XID {} has no place in the files now", answer.full_xid.value_or(xid.xid)),
           "It has not been handed out, or is of another epoch. A row that names it is damaged."});
    } else if (!answer.bits) {
      Want& want = wants_[answer.page.segment];
      want.required.set(answer.page.page);
      want.truncated = answer.status == XactStatus::kTooOld;
    } else if (answer.bits == 0U) {
      wants_[answer.page.segment].named = true;
    }
  }

  void Consider(SegmentId segment, const CheckReport& report) {
    const std::string file = PathOf(segment, view_.data.version);
    if (blocked_.contains(SlruPath(segment.slru, view_.data.version))) return;
    const SegmentFacts facts = view_.survey->InspectOne(segment);
    if (facts.Exists()) return ConsiderExisting(segment, facts.Present().count());
    if (wants_.contains(segment)) return;
    const EntryRange entries = EntriesOf(segment);
    if (!Precedes(segment.slru, entries.first, NextEntry(view_.control, segment.slru))) {
      plan_.leftovers.push_back(
          {file, fmt::format("\"{}\" is not in use yet", file),
           "Check the name. If a row refers to it, the row is damaged: restore its table."});
      return;
    }
    const auto is_needed = [&](const Finding& finding) {
      return finding.kind != FindingKind::kTruncated && finding.verdict &&
             Covers(*finding.verdict, segment.slru, entries.first);
    };
    wants_[segment] = {.required = FirstPages(1),
                       .truncated = std::ranges::none_of(report.findings, is_needed)};
  }

  void ConsiderExisting(SegmentId segment, PageNumber pages) {
    Want& want = wants_[segment];
    want.named = true;
    const WideEntry first_absent = EntriesOf(segment, pages).first;
    // A full file, or the last before a wraparound, has no further page.
    if (PageHolding(segment.slru, first_absent) == PageId{segment, pages} &&
        Precedes(segment.slru, first_absent, NextEntry(view_.control, segment.slru))) {
      want.required.set(pages);
    }
  }

  // A daemon hands it over in pieces. Empty if it cannot be read.
  Bytes NativePage(PageId page) const {
    Bytes image;
    while (image.size() < kPageBytes) {
      const Bytes piece = view_.survey->Read(page.segment, page.page * kPageBytes + image.size(),
                                             kPageBytes - image.size());
      if (piece.empty()) return {};
      image += piece;
    }
    return image;
  }

  void PlanSegment(SegmentId segment, const Want& want) {
    const std::string file = PathOf(segment, view_.data.version);
    // Its permissions, or whatever else is in the way, have a finding of their own.
    if (blocked_.contains(file) || blocked_.contains(SlruPath(segment.slru, view_.data.version)))
      return;

    const SegmentFacts facts = view_.survey->InspectOne(segment);
    const PageSet present = facts.Present();
    const PageSet lacking = want.required | want.skipped | (want.condemned & ~present);
    // The whole file may be an old one, unless the copy has recorded all that is wrong with it.
    const bool suspect =
        S_ISREG(facts.file.mode) && (want.named || ((lacking | want.blank) & ~facts.damaged).any());
    RepairStep step{segment, want.truncated};
    PageSet withheld;
    PageSet conflicting;
    PageSet uncertain;
    for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
      const bool seems_sound = present[page] && !want.required[page] && !want.blank[page];
      if (seems_sound ? !suspect && !want.condemned[page] : !present[page] && lacking.none())
        continue;
      const PageId id{segment, page};
      const std::optional<Offer> offer =
          seems_sound ? sources_.FindFuller(id, NativePage(id)) : sources_.Find(id, want.truncated);
      if (offer && offer->conflicts) {
        conflicting.set(page);
      } else if (offer && IsAnImprovement(id, want, offer->image)) {
        if (offer->freshness != Freshness::kStale || wishes_.allow_stale) {
          Take(step, page, *offer);
          step.behind[page] = seems_sound;
          uncertain[page] = offer->freshness != Freshness::kCertain;
          continue;
        }
        withheld[page] = present[page] || (lacking >> page).any();
      }
      if (!present[page]) break;
    }
    const PageSet left = (want.required & ~step.pages) | withheld;
    // Recovery reads a missing file as zeros, and stops at one that is too short.
    if (!facts.Exists() && !view_.control.IsShutDown() && left.any()) step.pages.reset();
    step.disputed = step.pages & facts.disputed;
    // Only an adoption forgets that a page was condemned.
    step.contradicts_copy |= (step.pages & facts.condemned).any();
    if (step.pages.any()) plan_.steps.push_back(step);
    if (left.any()) Leave(segment, left, withheld.any(), want.truncated);
    const PageSet condemned = want.condemned & ~step.pages & ~left & ~conflicting;
    if (condemned.any()) LeaveCondemned(segment, condemned);
    if (conflicting.any()) LeaveConflict(segment, conflicting);

    const PageSet all = FirstPages(PageHolding(segment.slru, EntriesOf(segment).last).page + 1);
    const PageSet lost =
        want.truncated ? all & ~present : want.required | (want.condemned & ~present);
    plan_.troubles[segment] = {lost & ~step.pages,
                               (want.named ? present : want.condemned | conflicting) & ~step.pages,
                               step.pages, want.truncated, uncertain & step.pages};
  }

  static bool IsAnImprovement(PageId page, const Want& want, ByteView image) {
    if (!want.blank[page.page] && !want.impossible[page.page]) return true;
    return !IsBlank(image) && IsPossible(page, image) &&
           !(want.impossible[page.page] && HasManySubCommitted(page, image));
  }

  void Take(RepairStep& step, PageNumber page, const Offer& offer) const {
    step.pages.set(page);
    step.freshness = std::min(step.freshness, offer.freshness);
    step.contradicts_copy |= sources_.CopyContradicts({step.segment, page}, offer.image);
    if (std::count(step.sources.begin(), step.sources.end(), offer.source) == 0) {
      step.sources.push_back(offer.source);
    }
  }

  std::string PlaceText(SegmentId segment, PageSet pages) const {
    return fmt::format("{} of \"{}\" ({})", PagesText(pages), PathOf(segment, view_.data.version),
                       EntriesText(segment.slru, EntriesOf({FindingKind::kShort, segment, pages})));
  }

  void LeaveConflict(SegmentId segment, PageSet pages) {
    plan_.leftovers.push_back(
        {PathOf(segment, view_.data.version),
         fmt::format("an older copy has entries that are missing from {}",
                     PlaceText(segment, pages)),
         "The file may be an old one, though check cannot see that. The copy disagrees with it "
         "elsewhere, or is of another timeline, so clogfs takes neither side. Take the file from a "
         "backup.",
         segment, pages});
  }

  void LeaveCondemned(SegmentId segment, PageSet pages) {
    plan_.leftovers.push_back(
        {PathOf(segment, view_.data.version),
         fmt::format("clogfs has nothing better for {}, which it knew to be damaged",
                     PlaceText(segment, pages)),
         fmt::format("Take the file from a backup, unless you have. Then, or to live with it, run "
                     "\"{} --accept --apply\".",
                     RepairInvocation(view_.data)),
         segment, pages});
  }

  void Leave(SegmentId segment, PageSet pages, bool withheld, bool truncated) {
    const std::string file = PathOf(segment, view_.data.version);
    const std::string what = PlaceText(segment, pages);
    if (withheld) {
      plan_.leftovers.push_back(
          {file, fmt::format("the only copy of {} is out of date", what),
           "The server has since used entries that it has zeros for, so committed rows would "
           "vanish for good. Prefer a backup. If there is none, --allow-stale restores it "
           "anyway.",
           segment, pages});
    } else if (truncated && segment.slru == Slru::kXact) {
      plan_.leftovers.push_back(
          {file, fmt::format("clogfs has no copy of {}, which VACUUM removed", what),
           fmt::format("{} If it comes from reading a table, name a backup with --from. clogfs "
                       "guesses no status.",
                       kListenCause),
           segment, pages});
    } else {
      plan_.leftovers.push_back(
          {file, fmt::format("clogfs has no copy of {}", what),
           "Name a backup or a standby with --from. clogfs guesses no status.", segment, pages,
           true});
    }
  }

  const ClusterView& view_;
  Sources& sources_;
  const RepairWishes& wishes_;
  std::map<SegmentId, Want> wants_;
  std::set<std::string> blocked_;
  RepairPlan plan_;
};

}  // namespace

SegmentId ParseSegmentPath(const std::string& path, PostgresVersion version) {
  const size_t name_at = path.rfind('/') + 1;
  std::string name = path.substr(name_at);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter & 0xFF));
  for (const Slru slru : SlrusOf(version)) {
    const std::optional<SegmentId> segment = ParseSegmentName(slru, name);
    const std::string folder = "/" + SlruPath(slru, version) + "/";
    if (segment && ("/" + path.substr(0, name_at)).ends_with(folder)) return *segment;
  }
  if (const std::string cause = CauseOfTransientFile(path); !cause.empty()) {
    throw Problem(fmt::format("{:?} needs a restart, and no repair", path), "", cause,
                  Problem::Kind::kUsage);
  }
  throw Problem(fmt::format("{:?} is not a segment", path), "",
                "Give it as the server's message does, such as pg_multixact/offsets/0003.",
                Problem::Kind::kUsage);
}

RepairPlan PlanRepair(const ClusterView& view, const CheckReport& report, Sources& sources,
                      const RepairWishes& wishes) {
  return Planner(view, sources, wishes).Run(report);
}

Bytes Repaired(Bytes content, const RepairStep& step, Sources& sources) {
  for (const PageNumber page : Numbers(step.pages)) {
    const PageId id{step.segment, page};
    const size_t start = std::min<size_t>(page * kPageBytes, content.size());
    const std::optional<Offer> offer =
        step.behind[page] ? sources.FindFuller(id, ByteView(content).substr(start, kPageBytes))
                          : sources.Find(id, step.truncated);
    if (!offer || offer->conflicts || offer->freshness < step.freshness ||
        start < page * kPageBytes) {
      throw Problem("the files changed during the repair", "", "Run it again.");
    }
    content.replace(start, kPageBytes, offer->image);
  }
  return content;
}

}  // namespace clogfs
