#include "clogengine/live/serving/segments.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/pg/page_content.h"
#include "iosched/descriptor.h"

namespace clogfs {

Bytes Segments::Read(SegmentId segment, uint64_t offset, size_t size) {
  const SegmentLocks::Guard lock = files_.Lock(segment);
  damage_.RequireServable(segment, PagesTouched(offset, size));
  return healer_.Read(lifecycle_.Copy().get(), segment, offset, size);
}

std::optional<FileStatus> Segments::LookUp(SegmentId segment) {
  const SegmentLocks::Guard lock = files_.Lock(segment);
  return healer_.RestoreAndStat(lifecycle_.Copy().get(), segment);
}

// RestoreAndStat's answer, by a cheaper way while nothing needs restoring.
uint64_t Segments::SizeOf(SecondCopy& copy, SegmentId segment) {
  const std::optional<uint64_t> size = files_.DirectoryOf(segment).SizeOf(SegmentName(segment));
  if (size && *size >= copy.Summary(segment).value_or(SegmentSummary{}).size) return *size;
  return healer_.RestoreAndStat(&copy, segment).value_or(FileStatus{}).st_size;
}

// Someone beneath the mount may remove the file at any moment, even after a look at its size.
std::shared_ptr<TrackedFile> Segments::OpenRestored(SecondCopy& copy, SegmentId segment) {
  if (auto file = files_.OpenIfPresent(segment, Access::kReadWrite)) return file;
  healer_.RestoreAndStat(&copy, segment);
  return files_.Open(segment, Access::kReadWrite);
}

// A change is recorded on top of the copy. With no server, the native file may be part of a restore
// and cannot be healed first, so if it differs there is nothing to build on.
std::shared_ptr<SecondCopy> Segments::CopyForChangeOf(SegmentId segment) {
  std::shared_ptr<SecondCopy> copy = lifecycle_.BeginChange();
  if (!copy || lifecycle_.Now().GatedServerRuns()) return copy;
  std::optional<Recorded> recorded = FindRecorded(copy.get(), segment);
  const auto is_sound = [&] { return files_.Examine(*recorded).Sound(); };
  if (!recorded || is_sound() || (healer_.Heal(*recorded) && is_sound())) return copy;
  lifecycle_.VoidUntilServer("a file was changed both beneath the mounts and through them");
  return nullptr;
}

bool Segments::ZeroesEntries(SecondCopy& copy, SegmentId segment, uint64_t offset, ByteView data) {
  const SegmentSummary summary = copy.Summary(segment).value_or(SegmentSummary{});
  const uint64_t end = std::min<uint64_t>(offset + data.size(), summary.size);
  for (uint64_t at = offset; at < end;) {
    const uint64_t length = std::min(end - at, kPageBytes - at % kPageBytes);
    if (IsBlank(data.substr(at - offset, length))) {
      const SharedBytes page =
          copy.GoodPage({segment, static_cast<PageNumber>(at / kPageBytes)}, summary);
      if (page && !IsBlank(ByteView(*page).substr(at % kPageBytes, length))) return true;
    }
    at += length;
  }
  return false;
}

void Segments::Write(pid_t caller, SegmentId segment, uint64_t offset, const SharedBytes& data) {
  const bool from_server = lifecycle_.IsServer(caller);  // Which shows that we are not at rest.
  // After a crash, it is the commits in pg_xact's copy that tell whether the files were restored.
  const bool may_leave_out =
      from_server && segment.slru != Slru::kXact && !damage_.HasUnrecordedDamage(segment);
  if (!may_leave_out) journal_.WaitForLog();
  const SegmentLocks::Guard lock = files_.Lock(segment);
  const std::shared_ptr<SecondCopy> copy =
      from_server ? lifecycle_.Copy() : CopyForChangeOf(segment);
  // Other writes pass, since refusing one of the server's by mistake would stop it. That is also
  // why the caller must be one that can be seen from here.
  if (copy && !from_server && caller != 0 && lifecycle_.Now().GatedServerRuns() &&
      ZeroesEntries(*copy, segment, offset, *data)) {
    RefuseUnderServer(*copy, caller, segment, "write zeros over the entries of");
  }
  // Whoever writes a whole page that was refused had it from elsewhere.
  const PageSet restored = data->size() % kPageBytes == 0 && offset % kPageBytes == 0
                               ? damage_.EndRefusal(segment, PagesTouched(offset, data->size()))
                               : PageSet();
  if (!copy || (may_leave_out && LeaveOutIfBehind(*copy, segment)) ||
      (!room_.MayGrow() && !copy->Summary(segment))) {
    files_.Write(segment, *files_.Open(segment, Access::kReadWrite), offset, data);
    return journal_.debts().NoteUnlogged();
  }

  const uint64_t size = SizeOf(*copy, segment);
  const std::shared_ptr<TrackedFile> file = OpenRestored(*copy, segment);
  if (offset < size && !from_server) KeepBeforeForeignWrite(caller, segment);
  if (std::max(size, offset + data->size()) > kSegmentBytes) {
    Forget(*copy, segment);  // Whatever this file now is, it is no segment.
    return files_.Write(segment, *file, offset, data);
  }

  PagesRecord change = Describe(*copy, segment, size, offset, data);
  Provenance& provenance = change.summary.provenance;
  provenance.condemned &= ~restored;
  if (from_server) {
    copy->KeepWhatWasFound(change);
  } else {
    provenance.NoteFound(segment, offset, *data);
  }
  if (from_server && segment.slru == Slru::kXact) NoteLateOutcomes(*copy, offset, *data, change);
  const LogRecord record = std::move(change);
  const SecondCopy::WriteUnderWay under_way(*copy);
  const std::optional<LogPosition> logged = journal_.Log(*copy, record);
  try {
    files_.Write(segment, *file, offset, data);
  } catch (const std::system_error&) {
    if (logged && !Retract(*copy, std::get<PagesRecord>(record))) copy->Publish(record, *logged);
    throw;
  }
  if (logged) copy->Publish(record, *logged);
}

// Natively no write waits for a catalog, so none of the server's does here. What is left out is as
// safe as a native file until the scrubber has recorded it again. Returns whether the segment is.
bool Segments::LeaveOutIfBehind(SecondCopy& copy, SegmentId segment) {
  const bool is_behind = journal_.FillOf(copy) >= kLeaveOutAtFill;
  if (!is_behind) return left_out_.Contains(segment) && !copy.Summary(segment);
  if (const std::optional<Recorded> recorded = FindRecorded(&copy, segment)) {
    // Damage would be recorded as the truth.
    if (recorded->summary.provenance.condemned.any() || !files_.Examine(*recorded).Sound())
      return false;
    files_.Accept(segment);  // No barrier could do that later.
    journal_.LogAndPublish(copy, ForgetRecord{segment});
  }
  if (copy.Summary(segment)) return false;  // It is condemned as a whole.
  left_out_.Add(segment);
  return true;
}

// The record of a write: the pages that it changes, and all that were unrecorded until now.
PagesRecord Segments::Describe(SecondCopy& copy, SegmentId segment, uint64_t native_size,
                               uint64_t offset, const SharedBytes& data) {
  PagesRecord record{segment, copy.Summary(segment).value_or(SegmentSummary{})};
  const uint64_t end = offset + data->size();
  const uint64_t recorded_size = record.summary.size;
  record.summary.size = std::max({recorded_size, native_size, end});
  record.summary.provenance.stamp = kNoStamp;
  if (native_size > recorded_size) {
    record.summary.provenance.NoteFound(
        segment, recorded_size,
        healer_.Read(&copy, segment, recorded_size, native_size - recorded_size));
  }

  const bool has_unrecorded_bytes = std::max(native_size, offset) > recorded_size;
  record.first_page = std::min(offset, has_unrecorded_bytes ? recorded_size : offset) / kPageBytes;
  const PageNumber end_page = PagesIn(has_unrecorded_bytes ? record.summary.size : end);

  for (PageNumber page = record.first_page; page < end_page; ++page) {
    const uint64_t start = page * kPageBytes;
    const size_t length = PageLength(record.summary.size, page);
    SharedBytes image = data;  // What PostgreSQL writes: exactly one page.
    if (offset != start || data->size() != length) {
      const bool covered = offset <= start && end >= start + length;
      Bytes bytes = covered ? Bytes() : healer_.Read(&copy, segment, start, length);
      bytes.resize(length);
      const uint64_t from = std::max(offset, start);
      const uint64_t to = std::min(end, start + length);
      if (from < to) bytes.replace(from - start, to - from, *data, from - offset, to - from);
      image = Share(std::move(bytes));
    }
    record.summary.crcs.at(page) = Crc32c(*image);
    record.images.push_back(std::move(image));
  }
  return record;
}

// Only the few pages that were in use at the last checkpoint cost a look at what they held before.
void Segments::NoteLateOutcomes(SecondCopy& copy, uint64_t offset, ByteView data,
                                PagesRecord& record) {
  const PageId page{record.segment, static_cast<PageNumber>(offset / kPageBytes)};
  const Witness checkpoint{lineage_.control().Durable()};
  Provenance& provenance = record.summary.provenance;
  if (provenance.HasLateFromBefore(checkpoint.control.checkpoint)) provenance.late = nullptr;
  const bool is_new = checkpoint.IsNew(Slru::kXact, EntriesOf(page.segment, page.page).first);
  if (is_new || offset % kPageBytes != 0 || !IsPossible(page, data)) return;
  const SegmentSummary summary = copy.Summary(page.segment).value_or(SegmentSummary{});
  const SharedBytes before =
      page.page < summary.Pages()
          ? copy.GoodPage(page, summary)
          : Share(files_.Open(page.segment, Access::kRead)->Read(offset, kPageBytes));
  if (before) NoteLateXids(checkpoint.control, page, *before, data, provenance);
}

// The log says that a write happened, and it failed. Log what the segment was before. Returns
// false if a page's old bytes cannot be had. The write must then stand: forgetting the segment
// instead would let its damage be served.
bool Segments::Retract(SecondCopy& copy, const PagesRecord& failed) {
  std::optional<Recorded> before = FindRecorded(&copy, failed.segment);
  if (!before) {
    journal_.LogAndPublish(copy, ForgetRecord{failed.segment});
    return true;
  }
  PagesRecord record{failed.segment, before->summary, failed.first_page};
  const auto end_page =
      std::min<PageNumber>(failed.first_page + failed.images.size(), before->summary.Pages());
  try {
    for (PageNumber page = failed.first_page; page < end_page; ++page) {
      record.images.push_back(healer_.VerifiedPage(*before, page));
      if (!record.images.back()) return true;
    }
  } catch (const std::system_error&) {
    return false;
  }
  journal_.LogAndPublish(copy, record);
  return true;
}

void Segments::RefuseUnderServer(SecondCopy& copy, pid_t caller, SegmentId segment,
                                 const char* change) {
  // A file that is known to be damaged may be replaced by a better one.
  const std::optional<SegmentSummary> summary = copy.Summary(segment);
  if (!summary || summary->provenance.condemned.any()) return;
  if (lifecycle_.IsServer(caller) || !lifecycle_.RunningServer()) return;
  const std::string path = files_.PathOf(segment);
  spdlog::warn("refused to let {} {} \"{}\" under a running server; stop the server first",
               world_.servers.Describe(caller), change, path);
  ThrowErrno(EPERM, "change", path);
}

void Segments::Replace(pid_t caller, std::vector<SegmentId> segments,
                       std::optional<Survivor> survivor, const std::function<void()>& change) {
  std::sort(segments.begin(), segments.end());
  segments.erase(std::unique(segments.begin(), segments.end()), segments.end());
  std::vector<SegmentLocks::Guard> locks;
  locks.reserve(segments.size());
  for (const SegmentId segment : segments) locks.emplace_back(files_.Lock(segment));
  std::shared_ptr<SecondCopy> copy = lifecycle_.BeginChange();
  for (const SegmentId segment : segments) {
    if (copy) copy = CopyForChangeOf(segment);
  }
  if (!copy) {
    // No worker after this one would know what is owed to the pages that survive.
    if (survivor && survivor->bytes > 0) journal_.SyncAll();
    for (const SegmentId segment : segments) damage_.Forget(segment);
    change();
    return journal_.debts().NoteUnlogged();
  }

  for (const SegmentId segment : segments) {
    RefuseUnderServer(*copy, caller, segment, "remove, rename or truncate");
  }
  for (const SegmentId segment : segments) {
    std::optional<Recorded> recorded = FindRecorded(copy.get(), segment);
    if (!recorded) continue;
    if (survivor && survivor->segment == segment && survivor->bytes > 0) {
      RequireSound(*recorded, survivor->bytes);
    } else {
      healer_.Heal(*recorded);  // So that the trash gets the right bytes.
    }
    // Once its record is gone, no barrier could tell that a restored file is right.
    if (files_.DirectoryOf(segment).LostNames().contains(SegmentName(segment)) &&
        healer_.MendLocked(segment)) {
      files_.Accept(segment);
    }
  }
  for (const SegmentId segment : segments) {
    KeepInTrash(segment);
    Forget(*copy, segment);
  }
  change();
  try {
    for (const SegmentId segment : segments) healer_.RecordWhole(*copy, segment);
  } catch (const std::system_error& error) {
    spdlog::warn("left a segment for the next scrub: {}", error.what());
  }
}

// What survives a change will be recorded as it is found, which would make its damage the truth.
void Segments::RequireSound(Recorded& recorded, uint64_t bytes) {
  // While its sync is under way, a file reads as it was written, which could hide damage.
  journal_.SyncAll();
  if (!healer_.Heal(recorded)) return;
  // The healing must be durable before the record that could repeat it is dropped.
  journal_.SyncAll();
  const PageSet damaged = files_.Examine(recorded).damaged;
  for (PageNumber page = 0; page < PagesIn(std::min(bytes, kSegmentBytes)); ++page) {
    if (damaged[page]) ThrowErrno(EIO, "heal", SegmentName(recorded.segment));
  }
}

void Segments::Forget(SecondCopy& copy, SegmentId segment) {
  if (copy.Summary(segment)) journal_.LogAndPublish(copy, ForgetRecord{segment});
  damage_.Forget(segment);
}

// The trash is a courtesy here, and must not keep the server from freeing space.
void Segments::KeepInTrash(SegmentId segment) {
  if (!room_.MayGrow()) return;
  try {
    const std::optional<FileStatus> status = files_.Stat(segment);
    if (!status || !S_ISREG(status->st_mode)) return;
    trash_.KeepRemoved(segment, files_.Open(segment, Access::kRead)->Read(0, kSegmentBytes));
  } catch (const std::system_error& error) {
    spdlog::warn("could not keep a segment in the trash: {}", error.what());
  }
}

// A tool that rewrites a segment piece by piece fills the trash only once.
void Segments::KeepBeforeForeignWrite(pid_t caller, SegmentId segment) {
  {
    const std::lock_guard lock(foreign_mutex_);
    const std::pair write(caller, segment);
    if (std::exchange(last_foreign_write_, write) == write) return;
  }
  if (lifecycle_.Now().GatedServerRuns()) {
    spdlog::warn("{} is overwriting \"{}\" under a running server; the old bytes go to the trash",
                 world_.servers.Describe(caller), files_.PathOf(segment));
  }
  KeepInTrash(segment);
}

}  // namespace clogfs
