#include "clogengine/live/mender.h"

#include <spdlog/spdlog.h>

namespace clogfs {

uint64_t Mender::Scrub(SegmentId segment) {
  const SegmentLocks::Guard lock = segments_.Lock(segment);
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  if (!copy) return 0;
  const std::optional<FileStatus> status = segments_.StatLocked(copy.get(), segment);
  if (!status) return 0;
  if (std::optional<Recorded> recorded = FindRecorded(copy.get(), segment)) {
    const NativeSegment native = healer_.Examine(*recorded);
    if (native.Sound()) history_.NoteDiagnosis(segment, {}, {});
    if (!native.Sound() && !healer_.Heal(*recorded)) return 0;
    MendCopy(*recorded, native.content.value_or(""));
    RecordWhatIsNew(*recorded, native);
  } else {
    segments_.RecordWhole(*copy, segment);
  }
  return std::min<uint64_t>(status->st_size, kSegmentBytes);
}

// The file may have grown, or have a stamp that the copy lacks.
void Mender::RecordWhatIsNew(const Recorded& recorded, const NativeSegment& native) {
  auto [copy, segment, summary] = recorded;
  if (!native.content) return;
  if (native.content->size() > summary.size) return segments_.RecordWhole(copy, segment);
  if (!native.Sound() || !native.status || native.Untouched(summary)) return;
  summary.provenance.stamp =
      VouchFor(segment, summary.provenance, *native.content, *native.status, clock_.Today());
  if (summary.provenance.stamp != kNoStamp)
    protection_.LogAndPublish(copy, PagesRecord{segment, summary});
}

// Page by page, so that one which is lost on both sides does not hold up the others.
void Mender::MendCopy(const Recorded& recorded, ByteView native) {
  const auto& [copy, segment, summary] = recorded;
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    if (copy.KeepsIntact({segment, page}, summary)) continue;
    const ByteView found = PageOf(native, page).substr(0, PageLength(summary.size, page));
    const SharedBytes image =
        summary.Matches(page, found) ? Share(Bytes(found)) : copy.CachedPage({segment, page});
    if (!image) continue;
    protection_.LogAndPublish(copy, PagesRecord{segment, summary, page, {image}});
    history_.NoteMendedCopy({segment, page});
  }
}

bool Mender::Mend(SegmentId segment) {
  const SegmentLocks::Guard lock = segments_.Lock(segment);
  return MendLocked(segment);
}

bool Mender::MendLocked(SegmentId segment) {
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  // A condemned file that was missing may have been brought back.
  if (copy && copy->Summary(segment) && !FindRecorded(copy.get(), segment)) {
    segments_.RecordWhole(*copy, segment);
  }
  std::optional<Recorded> recorded = FindRecorded(copy.get(), segment);
  if (!recorded) return false;
  NativeSegment native = healer_.Examine(*recorded);
  if (!native.Sound()) {
    if (!healer_.Heal(*recorded)) return false;
    native = healer_.Examine(*recorded);
  }
  if (native.Sound()) history_.NoteDiagnosis(segment, {}, {});
  if (native.Sound() || Diagnose(*recorded, native, nullptr).With(Remedy::kDispute).any()) {
    RecordWhatIsNew(*recorded, native);
    return true;
  }
  return false;
}

bool Mender::Reclaim(SegmentId segment) {
  const SegmentLocks::Guard lock = segments_.Lock(segment);
  if (!MendLocked(segment)) return false;
  // A replacement may have the right bytes, and is not known to be durable.
  natives_.at(segment.slru).MarkDirty(SegmentName(segment));
  natives_.at(segment.slru).ForgetLostName(SegmentName(segment));
  return true;
}

// The recorded segments whose files may differ. Decay on the disk waits for a read or the scrubber.
std::vector<SegmentId> Mender::Suspects(SecondCopy& copy, const Round& round) {
  std::vector<SegmentId> segments = copy.Segments();
  if (round.reads_everything) return segments;
  const std::vector<SegmentId> listed = ListSegments(natives_);
  std::map<Slru, size_t> count;
  for (const SegmentId segment : segments) ++count[segment.slru];
  std::erase_if(segments, [&](SegmentId segment) {
    if (!std::ranges::binary_search(listed, segment)) return false;
    if (count[segment.slru] > kMostSegmentsMeasured) return true;
    const std::optional<FileStatus> status = natives_.at(segment.slru).Stat(SegmentName(segment));
    const std::optional<SegmentSummary> summary = copy.Summary(segment);
    return status && summary && StampOf(*status) == summary->provenance.stamp;
  });
  return segments;
}

RoundResult Mender::MendAll(SecondCopy& copy, const Round& round) {
  const bool was_in_use = !round.settled && !copy.salvaged();
  std::map<SegmentId, PageSet> work;
  for (const SegmentId segment : Suspects(copy, round)) work[segment];
  for (const auto& [page, end] : copy.unsettled_pages()) {
    if (round.settled && end > *round.settled) work[page.segment].set(page.page);
  }

  RoundResult result;
  std::optional<Hearing> hearing;
  const auto copy_stands = [&] {
    if (round.occasion == Occasion::kServerRuns) return true;
    if (!hearing) hearing = lineage_.Hear(copy);
    result.testimony = hearing->testimony;
    return result.testimony.confirms_copy;
  };
  for (const auto& [segment, unsettled] : work) {
    if (protection_.BarrierDue()) protection_.Barrier();
    const SegmentLocks::Guard lock = segments_.Lock(segment);
    // Once the state is void, the native files run ahead of the copy.
    if (was_in_use && protection_.Copy().get() != &copy) return {};
    std::optional<Recorded> recorded = FindRecorded(&copy, segment);
    if (!recorded) continue;
    try {
      const NativeSegment native = healer_.Examine(*recorded);
      if (!native.Sound() && !copy_stands()) return result;
      const Remainder left = healer_.Treat(
          *recorded, native,
          {round.occasion, hearing ? &hearing->witness : nullptr, unsettled, round.takes_over});
      if (left.disputed.any()) result.disputed[segment] = left.disputed;
      if (left.wrong.any()) result.wrong[segment] = left.wrong;
    } catch (const std::system_error& error) {
      if (round.settled || copy.salvaged()) throw;
      if (!copy_stands()) return result;
      spdlog::error("cannot heal a segment: {}", error.what());
    }
  }
  return result;
}

void Mender::Condemn(SegmentId segment, PageSet pages) {
  const SegmentLocks::Guard lock = segments_.Lock(segment);
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  if (!copy) return;
  if (!copy->Summary(segment)) segments_.RecordWhole(*copy, segment);
  SegmentSummary summary = copy->Summary(segment).value_or(SegmentSummary{});
  if ((pages & ~summary.provenance.condemned).none()) return;
  summary.provenance.condemned |= pages;
  protection_.LogAndPublish(*copy, PagesRecord{segment, summary});
}

}  // namespace clogfs
