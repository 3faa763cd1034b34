#include "clogengine/audit/report/gate.h"

#include <spdlog/spdlog.h>

#include "clogengine/audit/cluster/notes.h"
#include "clogengine/audit/judge/judge.h"
#include "clogengine/rules/diagnosis.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kTimeForWitnesses(5);

PageSet Listed(const std::map<SegmentId, PageSet>& pages, SegmentId segment) {
  const auto found = pages.find(segment);
  return found != pages.end() ? found->second : PageSet();
}

// A recorded page counts as sound, since it is served right or not at all. So a mount with certain
// lineage reads next to nothing.
class ServedSurvey final : public Survey {
 public:
  explicit ServedSurvey(const Inspection& inspection) : of_(inspection) {}

  std::string WhyUnverified() override { return of_.copy != nullptr ? "" : "there is no copy"; }

  FolderFacts List(Slru slru) override {
    Directory& folder = *of_.files.slrus.at(slru);
    FolderFacts facts = FactsOfFolder(slru, folder.Stat(".").value(), folder.List("."), of_.copy);
    listed_[slru] = facts.segments;
    return facts;
  }

  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) override {
    std::vector<SegmentFacts> all;
    for (const SegmentNumber number : numbers) all.push_back(FactsOf({slru, number}));
    return all;
  }

  Bytes Read(SegmentId segment, uint64_t offset, size_t size) override {
    const PageId page{segment, static_cast<PageNumber>(offset / kPageBytes)};
    const std::optional<Recorded> recorded = FindRecorded(of_.copy, segment);
    if (recorded && page.page < recorded->summary.Pages() && !of_.copy->MayBeOld(segment) &&
        !recorded->summary.provenance.condemned[page.page]) {
      const SharedBytes image = of_.copy->GoodPage(page, recorded->summary);
      if (image) return image->substr(std::min<size_t>(offset % kPageBytes, image->size()), size);
    }
    try {
      return Open(segment)->Read(offset, size);
    } catch (const std::system_error&) {
      return {};
    }
  }

 private:
  std::unique_ptr<File> Open(SegmentId segment) const {
    return of_.files.slrus.at(segment.slru)->Open(SegmentName(segment), Access::kRead);
  }
  std::optional<FileStatus> Stat(SegmentId segment) const {
    return of_.files.slrus.at(segment.slru)->Stat(SegmentName(segment));
  }

  static PageSet BlankIn(const SegmentSummary& summary) {
    PageSet blank;
    for (PageNumber page = 0; page < summary.size / kPageBytes; ++page) {
      blank[page] = summary.IsBlank(page);
    }
    return blank;
  }

  // A found page has never been judged if a tool wrote it, or an older release adopted it.
  bool DoubtsFoundPages() const { return of_.moment == Moment::kServerStart; }

  bool RecordSaysAll(const Recorded& recorded) {
    const auto& [copy, segment, summary] = recorded;
    const std::vector<SegmentNumber>& listed = listed_[segment.slru];
    // How the file ends matters if a gap follows.
    if (summary.size < kSegmentBytes || !std::ranges::binary_search(listed, segment.number + 1)) {
      return false;
    }
    const bool unjudged = summary.provenance.stamp == kNoStamp && summary.provenance.IsFound(0);
    return !copy.MayBeOld(segment) && summary.provenance.condemned.none() &&
           BlankIn(summary).none() && !(unjudged && DoubtsFoundPages());
  }

  SegmentFacts FactsOf(SegmentId segment) {
    const std::optional<Recorded> recorded = FindRecorded(of_.copy, segment);
    SegmentFacts facts{.recorded = FirstPages(kPagesPerSegment)};
    if (!recorded || !RecordSaysAll(*recorded)) {
      const auto read = [&] { return Open(segment)->Read(0, kSegmentBytes); };
      facts = FactsOfSegment(segment, Stat(segment), read, of_.copy);
    }
    // The server may have better luck, and one that has not gets an error, and no wrong answer.
    if (facts.file.error != 0) facts = {{S_IFREG}, kSegmentBytes};
    if (recorded && facts.recorded.any()) ShowAsServed(recorded->summary, facts);

    facts.disputed = Listed(of_.suspicions.disputed, segment);
    facts.lost = Listed(of_.suspicions.wrong, segment);
    facts.damaged = facts.disputed | facts.lost;
    facts.recorded |= facts.damaged;
    return facts;
  }

  void ShowAsServed(const SegmentSummary& summary, SegmentFacts& facts) const {
    const PageSet served = facts.recorded;
    if (!facts.Exists()) facts.file.mode = S_IFREG;
    facts.size = std::max<uint64_t>(facts.size, (Numbers(served).back() + 1) * kPageBytes);
    facts.blank = (facts.blank & ~served) | (BlankIn(summary) & served);
    PageSet vouched = served;
    for (const PageNumber page : Numbers(served & ~facts.damaged)) {
      if (DoubtsFoundPages() && summary.provenance.IsFound(page)) vouched.reset(page);
    }
    facts.impossible &= ~vouched;
    facts.sub_committed &= ~vouched;
    // A cut file may have lost the half-used page that excuses a gap.
    facts.ends_blank |= facts.damaged.any();
    facts.unsettled.reset();
  }

  const Inspection& of_;
  std::map<Slru, std::vector<SegmentNumber>> listed_;
};

std::vector<Finding> FindingsOf(const Inspection& inspection, const Bytes& control_image,
                                const DataDirectory& data, const StoreOpener& open_store) {
  Judge judge({.data = data,
               .folder = inspection.files.data,
               .control = RequireUsableControlFile(data, control_image),
               .server_runs = inspection.moment == Moment::kServerRuns,
               .survey = std::make_unique<ServedSurvey>(inspection),
               .control_image = control_image,
               .open_store = open_store},
              {.evidence = {.time = kTimeForWitnesses}});
  std::vector<Finding> findings = judge.JudgeForAStart();
  const std::optional<ControlFile>& reset = judge.bounds().last_reset;
  try {
    if (inspection.moment == Moment::kServerStart && !findings.empty() && reset)
      NoteReset(judge.view(), *reset);
  } catch (const std::system_error& error) {
    spdlog::warn("could not note what pg_resetwal skipped: {}", error.what());
  }
  return findings;
}

}  // namespace

Inspector MakeInspector(const DataDirectory& data, const StoreOpener& open_store) {
  return [data, open_store](const Inspection& inspection) {
    std::vector<Finding> findings =
        FindingsOf(inspection, inspection.control_image, data, open_store);
    // A server changes the files meanwhile, so an error counts only if it is still there.
    if (inspection.moment == Moment::kServerRuns && !findings.empty()) {
      const std::vector<Finding> again =
          FindingsOf(inspection, ReadLiveControlImage(*inspection.files.control, data.version),
                     data, open_store);
      std::erase_if(findings, [&](const Finding& one) {
        return std::ranges::count(again, one.message, &Finding::message) == 0;
      });
    }
    std::vector<Damage> damage;
    for (const Finding& finding : findings) {
      if (!finding.IsError() && finding.kind != FindingKind::kBlank) continue;
      const Verdict verdict = finding.verdict.value_or(Verdict{});
      damage.push_back(
          {verdict.segment, verdict.pages, finding.IsError(), finding.message, finding.hint});
    }
    return damage;
  };
}

}  // namespace clogfs
