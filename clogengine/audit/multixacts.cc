#include "clogengine/audit/multixacts.h"

#include "clogengine/pg/heap/table_files.h"

namespace clogfs {

Bytes ReadSegment(const ClusterView& view, SegmentId segment, const SegmentFacts& facts) {
  if (!S_ISREG(facts.file.mode)) return {};
  if (!view.mounted) return view.survey->Read(segment, 0, kSegmentBytes);
  if (facts.damaged.none()) {
    return ReadIfPossible(*view.folder, PathOf(segment, view.data.version), 0, kSegmentBytes);
  }
  // A daemon hands it over in pieces.
  Bytes content;
  while (content.size() < kSegmentBytes) {
    const Bytes piece = view.survey->Read(segment, content.size(), kSegmentBytes - content.size());
    if (piece.empty()) break;
    content += piece;
  }
  return content;
}

EntryValue MultixactFiles::Get(Slru slru, WideEntry entry) {
  constexpr size_t kMostSegmentsKept = 128;
  const SegmentId segment = PageHolding(slru, entry).segment;
  auto held = segments_.find(segment);
  if (held == segments_.end()) {
    if (segments_.size() == kMostSegmentsKept) segments_.clear();
    const SegmentFacts facts = view_.survey->InspectOne(segment);
    Bytes content = ReadSegment(view_, segment, facts);
    content.resize(content.size() / kPageBytes * kPageBytes);
    for (const PageNumber page : Numbers(facts.damaged | facts.impossible | facts.condemned)) {
      if (page < PagesIn(content.size()))
        content.replace(page * kPageBytes, kPageBytes, kPageBytes, 0);
    }
    held = segments_.emplace(segment, std::move(content)).first;
  }
  return GetEntry(slru, held->second, entry % EntriesPerSegment(slru));
}

MemberRange MultixactFiles::RangeOf(Entry multixact) {
  const Entry following = MultixactAfter(multixact);
  const Slru offsets = OffsetsSlru(view_.data.version);
  return {MembersSlru(view_.data.version), Get(offsets, multixact).main,
          following == view_.control.next_multixact ? view_.control.next_member
                                                    : Get(offsets, following).main};
}

}  // namespace clogfs
