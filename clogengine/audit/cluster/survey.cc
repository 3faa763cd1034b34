#include "clogengine/audit/cluster/survey.h"

#include "clogengine/base/jobs.h"
#include "clogengine/rules/diagnosis.h"

namespace clogfs {
namespace {

constexpr size_t kMostStraysNamed = 16;
// By SLRU: the last four transactions, or the last entry with the unused bytes that follow it.
constexpr std::array<size_t, 6> kBlankEndBytes = {1, 12, 4, 16, 8, 16};

void Examine(SegmentId segment, SegmentFacts& facts, ByteView content) {
  const PageNumber pages = content.size() / kPageBytes;
  for (PageNumber page = 0; page < pages; ++page) {
    const ByteView image = PageOf(content, page);
    facts.blank[page] = IsBlank(image);
    facts.impossible[page] = !IsPossible({segment, page}, image);
    facts.sub_committed[page] = HasManySubCommitted({segment, page}, image);
  }
  const size_t end_bytes = kBlankEndBytes.at(static_cast<size_t>(segment.slru));
  facts.ends_blank =
      pages > 0 && IsBlank(PageOf(content, pages - 1).substr(kPageBytes - end_bytes));
}

// By the healing rule, so that check and a mount agree.
void Compare(SecondCopy& copy, SegmentId segment, NativeSegment native, const Witness* witness,
             SegmentFacts& facts) {
  const std::optional<SegmentSummary> summary = copy.Summary(segment);
  if (!summary || (!native.content && copy.MayBeOld(segment))) return;
  native.damaged = DamagedPages(*summary, native.content ? *native.content : ByteView());
  const Diagnosis diagnosis = Diagnose({copy, segment, *summary}, native, witness);
  const PageSet in_record = FirstPages(summary->Pages());
  const PageSet looks_right = facts.Present() & ~facts.blank & ~facts.impossible;
  const PageSet replaced = diagnosis.With(Remedy::kKeep) | (looks_right & ~in_record);

  facts.condemned = summary->provenance.condemned & ~replaced;
  facts.recorded = in_record & ~replaced & ~facts.condemned;
  facts.damaged = native.damaged & facts.recorded;
  facts.lost = diagnosis.With(Remedy::kGiveUp) & facts.recorded;
  facts.disputed = diagnosis.With(Remedy::kDispute) | diagnosis.With(Remedy::kBlend);
  facts.unsettled = diagnosis.With(Remedy::kMerge) & facts.recorded;
}

}  // namespace

Bytes ReadSegment(const ClusterView& view, SegmentId segment, const SegmentFacts& facts) {
  if (!S_ISREG(facts.file.mode)) return {};
  if (!view.mounted || facts.damaged.any()) return view.survey->Read(segment, 0, kSegmentBytes);
  return ReadIfPossible(*view.folder, PathOf(segment, view.data.version), 0, kSegmentBytes);
}

WideEntry OffsetOf(const ClusterView& view, Entry multixact) {
  const Slru slru = OffsetsSlru(view.data.version);
  const Bytes bytes = view.survey->Read(PageHolding(slru, multixact).segment,
                                        ByteOfOffset(slru, multixact), BytesPerOffset(slru));
  return GetEntry(slru, bytes, 0).main;
}

bool HasPageOf(const ClusterView& view, Slru slru, WideEntry entry) {
  const PageId page = PageHolding(slru, entry);
  return !view.survey->Read(page.segment, (page.page + 1) * kPageBytes - 1, 1).empty();
}

FolderFacts FactsOfFolder(Slru slru, const FileStatus& status,
                          const std::vector<DirectoryEntry>& entries, const SecondCopy* copy) {
  FolderFacts facts{{status.st_mode, status.st_uid}};
  std::vector<SegmentNumber>& numbers = facts.segments;
  for (const DirectoryEntry& entry : entries) {
    if (const std::optional<SegmentId> segment = ParseSegmentName(slru, entry.name)) {
      numbers.push_back(segment->number);
    } else {
      facts.strays.push_back(entry.name);
    }
  }
  for (const SegmentId segment : copy ? copy->Segments() : std::vector<SegmentId>()) {
    if (segment.slru == slru) numbers.push_back(segment.number);
  }
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  facts.stray_count = facts.strays.size();
  std::sort(facts.strays.begin(), facts.strays.end());
  facts.strays.resize(std::min(facts.strays.size(), kMostStraysNamed));
  return facts;
}

SegmentFacts FactsOfSegment(SegmentId segment, const std::optional<FileStatus>& status,
                            const std::function<Bytes()>& read, SecondCopy* copy,
                            const Witness* witness) {
  SegmentFacts facts;
  Bytes content;
  if (status) {
    facts.file = {status->st_mode, status->st_uid};
    facts.size = status->st_size;
    if (!S_ISREG(status->st_mode)) return facts;
    try {
      content = read();
    } catch (const std::system_error& error) {
      facts.file.error = error.code().value();
      if (facts.file.error != ENOENT) return facts;
      facts = {};  // The server has just removed it.
    }
  }
  Examine(segment, facts, content);

  if (copy == nullptr) return facts;
  NativeSegment native{.status = status};
  if (facts.Exists()) native.content = std::move(content);
  Compare(*copy, segment, std::move(native), witness, facts);
  return facts;
}

std::vector<SegmentFacts> InspectEach(Slru slru, std::span<const SegmentNumber> numbers,
                                      const std::function<SegmentFacts(SegmentId)>& inspect) {
  std::vector<SegmentFacts> facts(numbers.size());
  constexpr size_t kInATask = 16;
  Ahead<void> tasks((numbers.size() + kInATask - 1) / kInATask, SIZE_MAX, [&](size_t task) {
    for (size_t i = task * kInATask; i < std::min((task + 1) * kInATask, numbers.size()); ++i)
      facts[i] = inspect({slru, numbers[i]});
  });
  while (!tasks.Done()) tasks.Take();
  return facts;
}

}  // namespace clogfs
