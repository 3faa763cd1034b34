#include "clogengine/audit/report/gate.h"

#include <spdlog/spdlog.h>

#include "clogengine/audit/judge/judge.h"
#include "clogengine/audit/judge/start_rules.h"
#include "clogengine/rules/diagnosis.h"

namespace clogfs {
namespace {

PageSet Listed(const PagesBySegment& pages, SegmentId segment) {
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
    served_file_ = {S_IFREG | S_IRUSR | S_IWUSR, facts.file.owner};
    return facts;
  }

  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) override {
    listed_.try_emplace(slru);
    const auto inspect = [this](SegmentId segment) { return FactsOf(segment); };
    if (of_.copy == nullptr) return InspectEach(slru, numbers, inspect);
    std::vector<SegmentFacts> all;
    for (const SegmentNumber number : numbers) all.push_back(inspect({slru, number}));
    return all;
  }

  Bytes Read(SegmentId segment, uint64_t offset, size_t size) override {
    Bytes content;
    for (size_t wanted = 0; content.size() == wanted && wanted < size;) {
      const uint64_t at = offset + wanted;
      const size_t part = std::min<size_t>(size - wanted, kPageBytes - at % kPageBytes);
      content += ReadWithinPage(segment, at, part);
      wanted += part;
    }
    return content;
  }

 private:
  Bytes ReadWithinPage(SegmentId segment, uint64_t offset, size_t size) const {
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

  std::unique_ptr<File> Open(SegmentId segment) const {
    return of_.files.slrus.at(segment.slru)->Open(SegmentName(segment), Access::kRead);
  }
  std::optional<FileStatus> Stat(SegmentId segment) const {
    return of_.files.slrus.at(segment.slru)->Stat(SegmentName(segment));
  }

  // One that the server wrote so is no doubt.
  static PageSet BlankIn(const SegmentSummary& summary) {
    PageSet blank;
    for (PageNumber page = 0; page < summary.size / kPageBytes; ++page) {
      blank[page] = summary.IsBlank(page) &&
                    (summary.provenance.found_blank | summary.provenance.condemned)[page];
    }
    return blank;
  }

  // A found page has never been judged if a tool wrote it, or an older release adopted it.
  bool DoubtsFoundPages() const { return of_.moment == Moment::kServerStart; }

  bool RecordSaysAll(const Recorded& recorded) {
    const auto& [copy, segment, summary] = recorded;
    const std::vector<SegmentNumber>& listed = listed_.at(segment.slru);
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
    if (facts.file.error != 0) facts = {served_file_, kSegmentBytes};
    if (recorded && facts.recorded.any()) ShowAsServed(recorded->summary, facts);

    facts.disputed = Listed(of_.suspicions.disputed, segment);
    facts.lost = Listed(of_.suspicions.wrong, segment);
    facts.damaged = facts.disputed | facts.lost;
    facts.recorded |= facts.damaged;
    return facts;
  }

  void ShowAsServed(const SegmentSummary& summary, SegmentFacts& facts) const {
    const PageSet served = facts.recorded;
    if (!facts.Exists()) facts.file = served_file_;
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
  FileFacts served_file_{S_IFREG};
};

// One look at the files, in the time that the inspection has left.
class GateSearch {
 public:
  GateSearch(const Inspection& inspection, const DataDirectory& data, const StoreOpener& open_store)
      : of_(inspection), data_(data), open_store_(open_store) {}

  std::vector<Damage> Run() {
    const std::unique_ptr<Judge> judge = Look(of_.control_image, false);
    std::vector<Finding> findings = judge->verdicts().findings;
    // A server changes the files meanwhile, so an error counts only if it is still there.
    if (of_.moment == Moment::kServerRuns && !findings.empty()) {
      const std::unique_ptr<Judge> again =
          Look(ReadLiveControlImage(*of_.files.control, data_.version), false);
      std::erase_if(findings, [&](const Finding& one) {
        return std::ranges::count(again->verdicts().findings, one.message, &Finding::message) == 0;
      });
    }
    const std::optional<ControlFile>& reset = judge->bounds().last_reset;
    if (of_.moment == Moment::kServerStart && !findings.empty() && reset)
      Keep([&] { NoteReset(judge->view(), *reset); });

    std::vector<Damage> damage;
    const std::vector<Finding> harmful = Harmful(findings, *judge);
    for (const Finding& one : findings) {
      if (!one.IsError() && one.kind != FindingKind::kBlank) continue;
      const Verdict verdict = one.verdict.value_or(Verdict{});
      const bool stops = std::ranges::count(harmful, one.message, &Finding::message) > 0;
      const Damage::Kind kind = !one.IsError()                   ? Damage::Kind::kWarning
                                : NameOf(one.kind) == "doubtful" ? Damage::Kind::kUntold
                                : stops                          ? Damage::Kind::kHarmful
                                                                 : Damage::Kind::kHarmless;
      damage.push_back(
          {verdict.segment, verdict.pages, kind, one.message, one.hint + (stops ? hint_ : "")});
    }
    for (const Unseen& one : judge->verdicts().coverage.unseen) {
      if (one.cause == Unseen::kOutOfTime)
        damage.push_back({.kind = Damage::Kind::kUntold, .message = one.message});
    }
    return damage;
  }

 private:
  std::unique_ptr<Judge> Look(const Bytes& control_image, bool wants_rows) const {
    EvidenceOptions evidence{.wants_rows = wants_rows};
    if (of_.time)
      evidence.time = *of_.time - std::chrono::ceil<std::chrono::milliseconds>(
                                      std::chrono::steady_clock::now() - start_);
    // Reading the files is no search, and the time counts from the first doubt.
    if (of_.time && !wants_rows) evidence.time = of_.time;
    auto judge = std::make_unique<Judge>(
        ClusterView{.data = data_,
                    .folder = of_.files.data,
                    .control = RequireUsableControlFile(data_, control_image),
                    .server_runs = of_.moment == Moment::kServerRuns,
                    .survey = std::make_unique<ServedSurvey>(of_),
                    .control_image = control_image,
                    .open_store = open_store_},
        JudgeOptions{evidence});
    judge->JudgeForAStart();
    return judge;
  }

  std::vector<Finding> Harmful(const std::vector<Finding>& findings, const Judge& judge) {
    if (std::ranges::none_of(findings, &Finding::IsError)) return {};
    const Bounds& bounds = judge.bounds();
    std::vector<Finding> harmful =
        ErrorsThatStopAStart(findings, bounds, NotedHarmless(judge.view()));
    if (harmful.empty() || !bounds.shut_down || !MayRefuse(of_.moment)) return harmful;
    const std::unique_ptr<Judge> with_rows = Look(of_.control_image, true);
    if (with_rows->verdicts().coverage.Has(Unseen::kOutOfTime))
      hint_ =
          " There was no time to see whether any row needs it. If \"clogfs check --deep\" finds "
          "that none does, the server may start.";
    const HarmlessPages harmless = PagesThatNoRowNeeds(with_rows->verdicts(), with_rows->bounds());
    if (harmless.pages.empty()) return harmful;
    Keep([&] { NoteHarmless(judge.view(), harmless); });
    return ErrorsThatStopAStart(findings, bounds, harmless);
  }

  static void Keep(const std::function<void()>& note) try {
    note();
  } catch (const std::system_error& error) {
    spdlog::warn("could not keep a note for the next start: {}", error.what());
  }

  const Inspection& of_;
  const DataDirectory& data_;
  const StoreOpener& open_store_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::string hint_;
};

}  // namespace

Inspector MakeInspector(const DataDirectory& data, const StoreOpener& open_store) {
  return [data, open_store](const Inspection& inspection) {
    return GateSearch(inspection, data, open_store).Run();
  };
}

}  // namespace clogfs
