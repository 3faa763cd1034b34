#include "clogengine/mender.h"

namespace clogfs {

uint64_t Mender::Scrub(SegmentId segment) {
  const SegmentLocks::Guard lock = segments_.Lock(segment);
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  if (!copy) return 0;
  const std::optional<FileStatus> status = segments_.StatLocked(copy.get(), segment);
  if (!status) return 0;
  const std::optional<Recorded> recorded = FindRecorded(copy.get(), segment);
  if (recorded) {
    const NativeSegment native = healer_.Examine(*recorded);
    history_.ForgetLosses(segment, ~native.damaged);
    if (native.damaged.any() && !healer_.Heal(*recorded)) return 0;
    MendCopy(*recorded, native.content.value_or(""));
  }
  if (!recorded || status->st_size > recorded->summary.size) segments_.RecordWhole(*copy, segment);
  return std::min<uint64_t>(status->st_size, kSegmentBytes);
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
  const std::optional<Recorded> recorded = FindRecorded(copy.get(), segment);
  if (!recorded) return false;
  const auto is_sound = [&] {
    const NativeSegment native = healer_.Examine(*recorded);
    return native.content && native.damaged.none();
  };
  return is_sound() || (healer_.Heal(*recorded) && is_sound());
}

bool Mender::Reclaim(SegmentId segment) {
  const SegmentLocks::Guard lock = segments_.Lock(segment);
  if (!MendLocked(segment)) return false;
  // A replacement may have the right bytes, and is not known to be durable.
  natives_.at(segment.slru).MarkDirty(SegmentName(segment));
  natives_.at(segment.slru).ForgetLostName(SegmentName(segment));
  return true;
}

}  // namespace clogfs
