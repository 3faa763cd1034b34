#include "clogengine/audit/repair_plan.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "clogengine/audit/needs.h"
#include "clogengine/problem.h"

namespace clogfs {
namespace {

struct Want {
  PageSet required;  // It is a failure to leave these.
  PageSet blank;     // These are replaced only by something better.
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
    if (finding.kind == FindingKind::kBlank) {
      wants_[finding.verdict->segment].blank |= finding.verdict->pages;
    } else if (SeverityOf(finding.kind) != Severity::kError) {
      return;
    } else if (finding.verdict) {
      wants_[finding.verdict->segment].required |= finding.verdict->pages;
    } else {
      plan_.leftovers.push_back({finding.file, finding.message, finding.hint});
    }
  }

  void Consider(GivenXid xid) {
    const Explanation answer = Explain(view_, xid);
    if (!answer.in_reach || answer.status == XactStatus::kFuture) {
      plan_.leftovers.push_back(
          {PathOf(answer.page.segment, view_.data.version),
           fmt::format("XID {} has no place in the files now", answer.full_xid.value_or(xid.xid)),
           "It has not been handed out, or is of another epoch. A row that names it is damaged."});
    } else if (!answer.bits) {
      Want& want = wants_[answer.page.segment];
      want.required.set(answer.page.page);
      want.truncated = answer.status == XactStatus::kTooOld;
    }
  }

  void Consider(SegmentId segment, const CheckReport& report) {
    const std::string file = PathOf(segment, view_.data.version);
    if (blocked_.contains(SlruPath(segment.slru, view_.data.version))) return;
    if (wants_.contains(segment) || view_.survey->InspectOne(segment).Exists()) return;
    const EntryRange entries = EntriesOf(segment);
    if (static_cast<int32_t>(entries.first - NextEntry(view_.control, segment.slru)) >= 0) {
      plan_.leftovers.push_back({file, fmt::format("\"{}\" is not in use yet", file),
                                 "A row that refers to it is damaged."});
      return;
    }
    const auto is_needed = [&](const Finding& finding) {
      return finding.kind != FindingKind::kTruncated && finding.verdict &&
             Covers(*finding.verdict, segment.slru, entries.first);
    };
    wants_[segment] = {.required = FirstPages(1),
                       .truncated = std::ranges::none_of(report.findings, is_needed)};
  }

  void PlanSegment(SegmentId segment, const Want& want) {
    const std::string file = PathOf(segment, view_.data.version);
    // Its permissions, or whatever else is in the way, have a finding of their own.
    if (blocked_.contains(file) || blocked_.contains(SlruPath(segment.slru, view_.data.version)))
      return;

    const PageSet present = view_.survey->InspectOne(segment).Present();
    RepairStep step{segment, want.truncated};
    bool withheld = false;
    for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
      const bool still_wanted = (want.required >> page).any();
      if (present[page] ? !want.required[page] && !want.blank[page] : want.required.none())
        continue;
      const std::optional<Offer> offer = sources_.Find({segment, page}, want.truncated);
      const bool too_stale = offer && offer->freshness == Freshness::kStale && !wishes_.allow_stale;
      const bool no_gain = offer && want.blank[page] && IsBlank(offer->image);
      if (offer && !too_stale && !no_gain) {
        Take(step, page, *offer);
        continue;
      }
      withheld |= too_stale && !no_gain && (still_wanted || want.blank[page]);
      if (!present[page]) break;
    }
    if (step.pages.any()) plan_.steps.push_back(step);
    const PageSet left = want.required & ~step.pages;
    if (left.any() || withheld) Leave(segment, left.any() ? left : want.blank, withheld);
  }

  void Take(RepairStep& step, PageNumber page, const Offer& offer) const {
    step.pages.set(page);
    step.freshness = std::min(step.freshness, offer.freshness);
    step.contradicts_copy |= sources_.CopyContradicts({step.segment, page}, offer.image);
    if (std::count(step.sources.begin(), step.sources.end(), offer.source) == 0) {
      step.sources.push_back(offer.source);
    }
  }

  void Leave(SegmentId segment, PageSet pages, bool withheld) {
    const std::string file = PathOf(segment, view_.data.version);
    const std::string what =
        fmt::format("{} of \"{}\" ({})", PagesText(pages), file,
                    EntriesText(segment.slru, EntriesOf({FindingKind::kShort, segment, pages})));
    if (withheld) {
      plan_.leftovers.push_back(
          {file, fmt::format("the only copy of {} is out of date", what),
           "The server has since used entries that it has zeros for, so committed rows would "
           "vanish for good. Prefer a backup. If there is none, --allow-stale restores it "
           "anyway."});
    } else {
      plan_.leftovers.push_back({file, fmt::format("clogfs has no copy of {}", what),
                                 "Take the file from a backup. clogfs guesses no status."});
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
    const std::optional<Offer> offer = sources.Find({step.segment, page}, step.truncated);
    if (!offer || offer->freshness < step.freshness || content.size() < page * kPageBytes) {
      throw Problem("the files changed during the repair", "", "Run it again.");
    }
    content.replace(page * kPageBytes, kPageBytes, offer->image);
  }
  return content;
}

}  // namespace clogfs
