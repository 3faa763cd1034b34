#include "clogengine/audit/survey.h"

#include <future>

#include "clogengine/healer.h"

namespace clogfs {
namespace {

constexpr size_t kMostStraysNamed = 16;
constexpr size_t kLeastSegmentsForTwoThreads = 32;
// By SLRU: the last four transactions, or the last entry with the unused bytes that follow it.
constexpr std::array<size_t, 4> kBlankEndBytes = {1, 12, 4, 16};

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

}  // namespace

FolderFacts FactsOfFolder(Slru slru, const FileStatus& status,
                          const std::vector<DirectoryEntry>& entries, const SecondCopy* copy) {
  FolderFacts facts{{status.st_mode, status.st_uid}};
  std::set<uint32_t> numbers;
  for (const DirectoryEntry& entry : entries) {
    if (const std::optional<SegmentId> segment = ParseSegmentName(slru, entry.name)) {
      numbers.insert(segment->number);
    } else {
      facts.strays.push_back(entry.name);
    }
  }
  for (const SegmentId segment : copy ? copy->Segments() : std::vector<SegmentId>()) {
    if (segment.slru == slru) numbers.insert(segment.number);
  }
  facts.segments.assign(numbers.begin(), numbers.end());
  facts.stray_count = facts.strays.size();
  std::sort(facts.strays.begin(), facts.strays.end());
  facts.strays.resize(std::min(facts.strays.size(), kMostStraysNamed));
  return facts;
}

SegmentFacts FactsOfSegment(SegmentId segment, const std::optional<FileStatus>& status,
                            const std::function<Bytes()>& read, SecondCopy* copy) {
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

  const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
  if (!summary) return facts;
  facts.recorded = FirstPages(summary->Pages());
  facts.damaged = DamagedPages(*summary, content);
  for (PageNumber page = 0; facts.damaged.any() && page < summary->Pages(); ++page) {
    facts.lost[page] = facts.damaged[page] && !copy->GoodPage({segment, page}, *summary);
  }
  return facts;
}

std::vector<SegmentFacts> InspectEach(Slru slru, std::span<const uint32_t> numbers,
                                      const std::function<SegmentFacts(SegmentId)>& inspect) {
  std::vector<SegmentFacts> facts(numbers.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < numbers.size(); i = next++) facts[i] = inspect({slru, numbers[i]});
  };
  const bool share = numbers.size() >= kLeastSegmentsForTwoThreads;
  std::future<void> other = std::async(share ? std::launch::async : std::launch::deferred, work);
  work();
  other.get();
  return facts;
}

}  // namespace clogfs
